//! Reads and writes the refs and reflogs of a repository that keeps them in git's reftable format.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use super::binary::{from_hex, take_u16, take_u32, take_u64, take_varint, to_hex, varint};

/// The file in a `reftable` folder that names its tables, oldest first.
pub const TABLES_LIST: &str = "tables.list";
const BLOCK_LEN: usize = 16 << 10;
/// The length of a block's type and length, its one restart offset, and the count of those.
const BLOCK_OVERHEAD: usize = 4 + 3 + 2;
/// The length of a footer, less its copy of the header.
const FOOTER_FIELDS_LEN: usize = 44;
const SHA1_LEN: usize = 20;
const REF_BLOCK: u8 = b'r';
const LOG_BLOCK: u8 = b'g';

/// What all the tables in a `reftable` folder say together.
#[derive(Clone, Debug, PartialEq)]
pub struct Reftable {
    /// Each value is what a loose ref would hold: an id in hex digits, or `ref: ` and a name.
    pub refs: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The reflogs' entries, still encoded. A key is the ref's name, a NUL, and eight bytes of order.
    pub logs: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The number of the newest update.
    pub update_index: u64,
    id_len: usize,
}

impl Reftable {
    /// `read` reads the file of this name in the folder. `None` if a file is missing or damaged.
    pub fn read(mut read: impl FnMut(&str) -> Option<Vec<u8>>) -> Option<Self> {
        let mut all = Self {
            refs: BTreeMap::new(),
            logs: BTreeMap::new(),
            update_index: 0,
            id_len: SHA1_LEN,
        };
        for name in str::from_utf8(&read(TABLES_LIST)?).ok()?.lines() {
            all.add_table(&read(name).filter(|_| !name.contains('/'))?)?;
        }
        Some(all)
    }

    fn add_table(&mut self, table: &[u8]) -> Option<()> {
        let header_len = match table.strip_prefix(b"REFT")?.first()? {
            1 => 24,
            2 => 28,
            _ => return None,
        };
        self.id_len = if table.get(24..header_len)? == b"s256" { 32 } else { SHA1_LEN };
        self.update_index = take_u64(&mut &table[16..])?;
        let (blocks, footer) =
            table.split_at(table.len().checked_sub(header_len + FOOTER_FIELDS_LEN)?);
        // The first block's length includes the header.
        let mut at = header_len;
        let start_of = |at| if at == header_len { 0 } else { at };
        let block_len = |at: usize| Some(take_u32(&mut blocks.get(at..)?)? as usize & 0xff_ffff);
        while blocks.get(at) == Some(&REF_BLOCK) {
            let end = start_of(at) + block_len(at)?;
            self.add_records(REF_BLOCK, blocks.get(at + 4..end)?)?;
            at = end + blocks[end..].iter().take_while(|byte| **byte == 0).count();
        }
        at = header_len.max(take_u64(&mut &footer[header_len + 24..])? as usize);
        while blocks.get(at) == Some(&LOG_BLOCK) {
            let mut decoder = flate2::bufread::ZlibDecoder::new(blocks.get(at + 4..)?);
            let mut block = Vec::new();
            decoder.by_ref().take(block_len(at)? as u64).read_to_end(&mut block).ok()?;
            self.add_records(LOG_BLOCK, &block)?;
            at += 4 + decoder.total_in() as usize;
        }
        Some(())
    }

    fn add_records(&mut self, block_type: u8, block: &[u8]) -> Option<()> {
        let (block, mut restart_count) = block.split_at(block.len().checked_sub(2)?);
        let restarts_len = 3 * usize::from(take_u16(&mut restart_count)?);
        let rest = &mut &block[..block.len().checked_sub(restarts_len)?];
        let mut key = Vec::new();
        while !rest.is_empty() {
            key.truncate(take_varint(rest)?);
            let len_and_type = take_varint(rest)?;
            key.extend(rest.split_off(..len_and_type >> 3)?);
            let (records, value) = match block_type {
                REF_BLOCK => (&mut self.refs, take_ref(rest, len_and_type & 7, self.id_len)?),
                _ => (&mut self.logs, take_log(rest, len_and_type & 7, self.id_len)?),
            };
            if value.is_empty() {
                records.remove(&key);
            } else {
                records.insert(key.clone(), value);
            }
        }
        Some(())
    }

    /// One table that says it all. `None` if a value is neither an id nor a ref's name.
    pub fn to_table(&self) -> Option<Vec<u8>> {
        let is_sha1 = self.id_len == SHA1_LEN;
        let mut header = b"REFT".to_vec();
        header.push(if is_sha1 { 1 } else { 2 });
        header.extend(u24(BLOCK_LEN));
        header.extend([1, self.update_index].map(u64::to_be_bytes).as_flattened());
        header.extend(if is_sha1 { &b""[..] } else { b"s256" });

        let record = |key: &[u8], value_type: usize, value: &[&[u8]]| {
            [&[0][..], &varint(key.len() << 3 | value_type), key, &value.concat()].concat()
        };
        let update = varint(usize::try_from(self.update_index).ok()?.checked_sub(1)?);
        let ref_record = |(name, value): (&Vec<u8>, &Vec<u8>)| match value.strip_prefix(b"ref: ") {
            Some(target) => Some(record(name, 3, &[&update, &varint(target.len()), target])),
            None => {
                let id = from_hex(str::from_utf8(value).ok()?)?;
                (id.len() == self.id_len).then(|| record(name, 1, &[&update, &id]))
            }
        };
        let refs: Vec<_> = self.refs.iter().map(ref_record).collect::<Option<_>>()?;
        let logs: Vec<_> = self.logs.iter().map(|(key, value)| record(key, 1, &[value])).collect();

        let mut table = header.clone();
        write_blocks(&mut table, header.len(), REF_BLOCK, &refs)?;
        let logs_at = if logs.is_empty() || refs.is_empty() { 0 } else { table.len() as u64 };
        write_blocks(&mut table, header.len(), LOG_BLOCK, &logs)?;
        let mut footer = header;
        footer.extend([0, 0, 0, logs_at, 0].map(u64::to_be_bytes).as_flattened());
        let mut checksum = flate2::Crc::new();
        checksum.update(&footer);
        Some([&table, &footer, &checksum.sum().to_be_bytes()[..]].concat())
    }
}

/// Empty for a ref that was deleted.
fn take_ref(rest: &mut &[u8], value_type: usize, id_len: usize) -> Option<Vec<u8>> {
    let _update_index = take_varint(rest)?;
    match value_type {
        0 => Some(Vec::new()),
        // A tag's second id is that of the commit which it leads to.
        1 | 2 => Some(to_hex(&rest.split_off(..value_type * id_len)?[..id_len]).into()),
        3 => Some([b"ref: ", take_text(rest)?].concat()),
        _ => None,
    }
}

/// Empty for an entry that was deleted.
fn take_log(rest: &mut &[u8], value_type: usize, id_len: usize) -> Option<Vec<u8>> {
    let start = *rest;
    if value_type != 0 {
        let _old_and_new_id = rest.split_off(..2 * id_len)?;
        let _name = take_text(rest)?;
        let _email = take_text(rest)?;
        let _time = take_varint(rest)?;
        let _zone = take_u16(rest)?;
        let _message = take_text(rest)?;
    }
    Some(start[..start.len() - rest.len()].to_vec())
}

fn take_text<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_varint(rest)?;
    rest.split_off(..len)
}

fn write_blocks(
    table: &mut Vec<u8>,
    header_len: usize,
    block_type: u8,
    records: &[Vec<u8>],
) -> Option<()> {
    let mut records = records.iter().peekable();
    while records.peek().is_some() {
        let offset = if table.len() == header_len { header_len } else { 0 };
        let room = BLOCK_LEN - offset - BLOCK_OVERHEAD;
        let mut block = Vec::<u8>::new();
        while let Some(record) = records.next_if(|record| block.len() + record.len() <= room) {
            block.extend(record);
        }
        if block.is_empty() {
            return None;
        }
        let len = offset + block.len() + BLOCK_OVERHEAD;
        block.extend(u24(offset + 4));
        block.extend(1u16.to_be_bytes());
        table.push(block_type);
        table.extend(u24(len));
        if block_type == LOG_BLOCK {
            let mut encoder = flate2::write::ZlibEncoder::new(&mut *table, Default::default());
            encoder.write_all(&block).ok()?;
            encoder.finish().ok()?;
        } else {
            table.extend(block);
            if records.peek().is_some() {
                table.resize(table.len().next_multiple_of(BLOCK_LEN), 0);
            }
        }
    }
    Some(())
}

fn u24(number: usize) -> [u8; 3] {
    let [_, bytes @ ..] = (number as u32).to_be_bytes();
    bytes
}
