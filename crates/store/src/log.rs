//! An append-only file of checksummed frames that together hold one long run of bytes.
//!
//! Frames continue one zstd stream, so each is compressed against those before it, yet each is
//! flushed, so a log is readable up to its last whole frame. A new stream, a *segment*, begins
//! now and then to bound what a reader must decode.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use crate::{damaged, lock};

const SEGMENT_LEN: u64 = 1 << 20;
/// The format allows longer ones than are written.
const MAX_SEGMENT_LEN: u64 = 32 << 20;
const MAX_FRAME_LEN: usize = 4 << 20;
/// More than any body that is recorded.
const MAX_READ_LEN: u64 = 512 << 20;
/// For reading from start to end, and for reading here and there.
const SMALL_CACHE_LEN: usize = 2 << 20;
const LARGE_CACHE_LEN: usize = 128 << 20;
const MAX_CACHED_SEGMENTS: usize = 128;
const PARALLEL_SEGMENTS: usize = 4;
/// Packed length, plain length, checksum: three little-endian `u32`s.
const HEADER_LEN: usize = 12;
/// Set in the plain length of a segment's first frame.
const STARTS_SEGMENT: u32 = 1 << 31;

pub struct LogWriter {
    file: File,
    encoder: Option<zstd::Encoder<'static, Vec<u8>>>,
    len: u64,
    segment_start: u64,
    /// After a failed write the file ends in half a frame, and no later one could be read.
    failed: bool,
}

impl LogWriter {
    pub fn new(file: File) -> Self {
        Self { file, encoder: None, len: 0, segment_start: 0, failed: false }
    }

    /// Where the next byte will be.
    pub fn end(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if std::mem::replace(&mut self.failed, true) {
            return Err(io::Error::other("an earlier write to the log failed"));
        }
        bytes.chunks(MAX_FRAME_LEN).try_for_each(|plain| self.write_frame(plain))?;
        self.failed = false;
        Ok(())
    }

    fn write_frame(&mut self, plain: &[u8]) -> io::Result<()> {
        let mut plain_len = plain.len() as u32;
        let encoder = match &mut self.encoder {
            Some(encoder) if self.len - self.segment_start < SEGMENT_LEN => encoder,
            stale => {
                plain_len |= STARTS_SEGMENT;
                self.segment_start = self.len;
                let encoder = stale.insert(zstd::Encoder::new(Vec::new(), 3)?);
                encoder.window_log(SEGMENT_LEN.ilog2())?;
                encoder
            }
        };
        encoder.write_all(plain)?;
        encoder.flush()?;
        let packed = std::mem::take(encoder.get_mut());
        let lengths = [(packed.len() as u32).to_le_bytes(), plain_len.to_le_bytes()].concat();
        let checksum = checksum(&lengths, &packed).to_le_bytes();
        self.file.write_all(&[&lengths[..], &checksum, &packed].concat())?;
        self.len += plain.len() as u64;
        Ok(())
    }
}

fn checksum(lengths: &[u8], packed: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(lengths);
    hasher.update(packed);
    hasher.finalize()
}

fn header_fields(header: &[u8; HEADER_LEN]) -> [u32; 3] {
    let fields = header.as_chunks::<4>().0;
    [0, 1, 2].map(|index| u32::from_le_bytes(fields[index]))
}

struct Segment {
    in_file: std::ops::Range<u64>,
    plain: std::ops::Range<u64>,
}

struct Lines<T> {
    head: Option<Vec<u8>>,
    inner: Vec<T>,
    is_all_parsed: bool,
    tail: Vec<u8>,
    is_intact: bool,
}

pub struct LogReader {
    file: File,
    segments: Vec<Segment>,
    cache: Mutex<VecDeque<(usize, Arc<Vec<u8>>)>>,
    cache_len: AtomicUsize,
}

impl LogReader {
    pub fn open(file: File) -> io::Result<Self> {
        let file_len = file.metadata()?.len();
        let mut reader = BufReader::new(&file);
        let mut segments: Vec<Segment> = Vec::new();
        let (mut at, mut plain_at) = (0, 0);
        let mut header = [0; HEADER_LEN];
        while reader.read_exact(&mut header).is_ok() {
            let [packed_len, plain_len, _] = header_fields(&header);
            let end = at + HEADER_LEN as u64 + u64::from(packed_len);
            let len = u64::from(plain_len & !STARTS_SEGMENT);
            let is_overlong = plain_len & STARTS_SEGMENT == 0
                && segments
                    .last()
                    .is_some_and(|it| it.plain.end - it.plain.start >= MAX_SEGMENT_LEN);
            if end > file_len || len > MAX_FRAME_LEN as u64 || is_overlong {
                break;
            }
            if plain_len & STARTS_SEGMENT != 0 {
                segments.push(Segment { in_file: at..at, plain: plain_at..plain_at });
            }
            let Some(segment) = segments.last_mut() else { break };
            (at, plain_at) = (end, plain_at + u64::from(plain_len & !STARTS_SEGMENT));
            (segment.in_file.end, segment.plain.end) = (at, plain_at);
            reader.seek_relative(packed_len.into())?;
        }
        Ok(Self { file, segments, cache: Mutex::default(), cache_len: SMALL_CACHE_LEN.into() })
    }

    /// Parses each line before the first frame that is cut or damaged, up to one that does not parse.
    /// Also gives whether there was no such frame.
    pub fn parse_lines<T: Send>(
        &self,
        parse: fn(&[u8]) -> Option<T>,
    ) -> io::Result<(Vec<T>, bool)> {
        let (mut all, mut unfinished, mut is_parsing) = (Vec::new(), Vec::new(), true);
        let lines_of = |segment: &Segment| {
            let plain = self.decode(segment)?;
            // The first line may have begun in the segment before, and the last may go on in the next.
            let ends = Vec::from_iter(memchr::memchr_iter(b'\n', &plain));
            let inner =
                Vec::from_iter(ends.windows(2).map_while(|it| parse(&plain[it[0] + 1..it[1]])));
            io::Result::Ok(Lines {
                head: ends.first().map(|end| plain[..*end].to_vec()),
                is_all_parsed: inner.len() + 1 >= ends.len(),
                inner,
                tail: plain[ends.last().map_or(0, |end| end + 1)..].to_vec(),
                is_intact: plain.len() as u64 == segment.plain.end - segment.plain.start,
            })
        };
        for some in self.segments.chunks(PARALLEL_SEGMENTS) {
            for lines in some.par_iter().map(lines_of).collect::<io::Result<Vec<_>>>()? {
                if let Some(head) = lines.head.filter(|_| is_parsing) {
                    let first = parse(&[std::mem::take(&mut unfinished), head].concat());
                    is_parsing = first.is_some() && lines.is_all_parsed;
                    all.extend(
                        first.map(|it| [it].into_iter().chain(lines.inner)).into_iter().flatten(),
                    );
                }
                unfinished.extend(lines.tail);
                if !lines.is_intact {
                    return Ok((all, false));
                }
            }
        }
        Ok((all, true))
    }

    pub fn len(&self) -> u64 {
        self.segments.last().map_or(0, |it| it.plain.end)
    }

    /// Spends memory so that reads far apart do not unpack the same segments again and again.
    pub fn expect_scattered_reads(&self) {
        self.cache_len.store(LARGE_CACHE_LEN, Ordering::Relaxed);
    }

    pub fn read_into(&self, mut at: u64, len: u64, out: &mut Vec<u8>) -> io::Result<()> {
        let missing = || damaged("a body is missing from its run");
        let end = at.checked_add(len).ok_or_else(missing)?;
        if len.saturating_add(out.len() as u64) > MAX_READ_LEN {
            return Err(damaged(format!("a body passes {} MiB", MAX_READ_LEN >> 20)));
        }
        while at < end {
            let index = self.segments.partition_point(|segment| segment.plain.end <= at);
            let span = &self.segments.get(index).ok_or_else(missing)?.plain;
            let stop = end.min(span.end);
            let within = (at - span.start) as usize..(stop - span.start) as usize;
            out.extend_from_slice(self.cached(index)?.get(within).ok_or_else(missing)?);
            at = stop;
        }
        Ok(())
    }

    fn cached(&self, index: usize) -> io::Result<Arc<Vec<u8>>> {
        let mut cache = lock(&self.cache);
        if let Some((_, plain)) = cache.iter().find(|(cached, _)| *cached == index) {
            return Ok(plain.clone());
        }
        cache.truncate(MAX_CACHED_SEGMENTS);
        while cache.iter().map(|(_, it)| it.len()).sum::<usize>()
            > self.cache_len.load(Ordering::Relaxed)
        {
            cache.pop_back();
        }
        let plain = Arc::new(self.decode(&self.segments[index])?);
        cache.push_front((index, plain.clone()));
        Ok(plain)
    }

    fn decode(&self, segment: &Segment) -> io::Result<Vec<u8>> {
        let mut frames = vec![0; (segment.in_file.end - segment.in_file.start) as usize];
        self.file.read_exact_at(&mut frames, segment.in_file.start)?;
        // No frame can fill more than the headers have announced.
        let mut plain = vec![0; (segment.plain.end - segment.plain.start) as usize];
        let mut decoder = zstd::stream::write::Decoder::new(io::Cursor::new(&mut plain[..]))?;
        let mut rest = &frames[..];
        while let Some((header, after)) = rest.split_first_chunk() {
            let [packed_len, _, expected] = header_fields(header);
            let Some((packed, next)) = after.split_at_checked(packed_len as usize) else { break };
            if checksum(&header[..8], packed) != expected {
                break;
            }
            decoder.write_all(packed)?;
            rest = next;
        }
        decoder.flush()?;
        let len = decoder.into_inner().position();
        plain.truncate(len as usize);
        Ok(plain)
    }
}
