//! An append-only file of checksummed frames that together hold one long run of bytes.
//!
//! Frames continue one zstd stream, so each is compressed against those before it, yet each is
//! flushed, so a log is readable up to its last whole frame. A new stream, a *segment*, begins
//! now and then to bound what a reader must decode.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::error::damaged;

const SEGMENT_LEN: u64 = 1 << 20;
/// The format allows longer segments than are written.
const MAX_SEGMENT_LEN: u64 = 32 << 20;
const MAX_FRAME_LEN: usize = 4 << 20;
/// More than any body that is recorded.
const MAX_READ_LEN: u64 = 512 << 20;
/// The cache for reading from start to end.
const SMALL_CACHE_LEN: usize = 2 << 20;
/// The cache for reading here and there.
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
    /// After a failed write the file ends in half a frame, and no later frame could be read.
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
        for plain in bytes.chunks(MAX_FRAME_LEN) {
            self.write_frame(plain)?;
        }
        self.failed = false;
        Ok(())
    }

    /// Frees the compressor. The next frame starts a new segment.
    pub fn free_memory(&mut self) {
        self.encoder = None;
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
    /// Where the segment's frames are in the file.
    in_file: Range<u64>,
    /// Which of the log's plain bytes the segment holds.
    plain: Range<u64>,
}

impl Segment {
    fn plain_len(&self) -> u64 {
        self.plain.end - self.plain.start
    }
}

/// One segment, split into lines. Its first line may have begun in the segment before, and its last
/// may go on in the next.
struct SegmentLines<T> {
    /// The bytes before the first line end. `None` if the segment has no line end.
    head: Option<Vec<u8>>,
    /// The lines that lie wholly in the segment, up to one that does not parse.
    inner: Vec<Option<T>>,
    is_inner_complete: bool,
    /// The bytes after the last line end.
    tail: Vec<u8>,
    is_intact: bool,
}

/// Gives `None` for a line that is damaged, and `Some(None)` for one that is not wanted.
pub type ParseLine<T> = fn(&[u8]) -> Option<Option<T>>;

/// What [`LogReader::parse_lines`] found.
pub struct ParsedLog<T> {
    pub lines: Vec<T>,
    /// Whether every frame could be read.
    pub is_intact: bool,
}

pub struct LogReader {
    file: File,
    segments: Vec<Segment>,
    /// Decoded segments, each with its index, the newest first.
    cache: Mutex<VecDeque<(usize, Arc<Vec<u8>>)>>,
    cache_limit: AtomicUsize,
}

impl LogReader {
    pub fn open(file: File) -> io::Result<Self> {
        let file_len = file.metadata()?.len();
        let mut reader = BufReader::new(&file);
        let mut segments: Vec<Segment> = Vec::new();
        let mut at = 0;
        let mut plain_at = 0;
        let mut header = [0; HEADER_LEN];
        while reader.read_exact(&mut header).is_ok() {
            let [packed_len, flagged_len, _] = header_fields(&header);
            let starts_segment = flagged_len & STARTS_SEGMENT != 0;
            let plain_len = u64::from(flagged_len & !STARTS_SEGMENT);
            let end = at + HEADER_LEN as u64 + u64::from(packed_len);
            let is_overlong = !starts_segment
                && segments.last().is_some_and(|segment| segment.plain_len() >= MAX_SEGMENT_LEN);
            if end > file_len || plain_len > MAX_FRAME_LEN as u64 || is_overlong {
                break;
            }
            if starts_segment {
                segments.push(Segment { in_file: at..at, plain: plain_at..plain_at });
            }
            let Some(segment) = segments.last_mut() else { break };
            at = end;
            plain_at += plain_len;
            segment.in_file.end = at;
            segment.plain.end = plain_at;
            reader.seek_relative(packed_len.into())?;
        }
        Ok(Self { file, segments, cache: Mutex::default(), cache_limit: SMALL_CACHE_LEN.into() })
    }

    /// Parses each line before the first frame that is cut or damaged, up to one that does not parse.
    pub fn parse_lines<T: Send>(&self, parse: ParseLine<T>) -> io::Result<ParsedLog<T>> {
        let mut lines = Vec::new();
        let mut unfinished_line = Vec::new();
        // After a line that does not parse, the frames are still checked.
        let mut is_parsing = true;
        for batch in self.segments.chunks(PARALLEL_SEGMENTS) {
            let batch = batch.par_iter().map(|segment| self.lines_of(segment, parse));
            for segment in batch.collect::<io::Result<Vec<_>>>()? {
                if is_parsing && let Some(head) = segment.head {
                    let first = parse(&[std::mem::take(&mut unfinished_line), head].concat());
                    is_parsing = first.is_some() && segment.is_inner_complete;
                    if let Some(first) = first {
                        lines.extend(first);
                        lines.extend(segment.inner.into_iter().flatten());
                    }
                }
                unfinished_line.extend(segment.tail);
                if !segment.is_intact {
                    return Ok(ParsedLog { lines, is_intact: false });
                }
            }
        }
        Ok(ParsedLog { lines, is_intact: true })
    }

    fn lines_of<T>(&self, segment: &Segment, parse: ParseLine<T>) -> io::Result<SegmentLines<T>> {
        let plain = self.decode(segment)?;
        let ends: Vec<_> = memchr::memchr_iter(b'\n', &plain).collect();
        let inner: Vec<_> =
            ends.windows(2).map_while(|pair| parse(&plain[pair[0] + 1..pair[1]])).collect();
        Ok(SegmentLines {
            head: ends.first().map(|end| plain[..*end].to_vec()),
            is_inner_complete: inner.len() + 1 >= ends.len(),
            inner,
            tail: plain[ends.last().map_or(0, |end| end + 1)..].to_vec(),
            is_intact: plain.len() as u64 == segment.plain_len(),
        })
    }

    /// The number of plain bytes.
    pub fn len(&self) -> u64 {
        self.segments.last().map_or(0, |segment| segment.plain.end)
    }

    /// Spends memory so that reads far apart do not unpack the same segments again and again.
    pub fn expect_scattered_reads(&self) {
        self.cache_limit.store(LARGE_CACHE_LEN, Ordering::Relaxed);
    }

    /// Appends to `out` the `len` plain bytes that start at `at`.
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
        let mut cache = self.cache.lock();
        if let Some((_, plain)) = cache.iter().find(|(cached, _)| *cached == index) {
            return Ok(plain.clone());
        }
        cache.truncate(MAX_CACHED_SEGMENTS);
        while cache.iter().map(|(_, plain)| plain.len()).sum::<usize>()
            > self.cache_limit.load(Ordering::Relaxed)
        {
            cache.pop_back();
        }
        let plain = Arc::new(self.decode(&self.segments[index])?);
        cache.push_front((index, plain.clone()));
        Ok(plain)
    }

    /// A segment's plain bytes, up to its first frame that is damaged.
    fn decode(&self, segment: &Segment) -> io::Result<Vec<u8>> {
        let mut frames = vec![0; (segment.in_file.end - segment.in_file.start) as usize];
        self.file.read_exact_at(&mut frames, segment.in_file.start)?;
        // No frame can fill more than the headers have announced.
        let mut plain = vec![0; segment.plain_len() as usize];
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
