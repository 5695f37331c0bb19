//! The encodings of numbers and ids that git's binary files share. Each `take` advances `rest`.

pub fn take_u16(rest: &mut &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(*rest.split_off(..2)?.first_chunk()?))
}

pub fn take_u32(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(*rest.split_off(..4)?.first_chunk()?))
}

pub fn take_u64(rest: &mut &[u8]) -> Option<u64> {
    Some(u64::from_be_bytes(*rest.split_off(..8)?.first_chunk()?))
}

/// Reads a number in git's variable-length encoding.
pub fn take_varint(rest: &mut &[u8]) -> Option<usize> {
    let mut number = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        number = number.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(128)?;
    }
}

pub fn varint(mut number: usize) -> Vec<u8> {
    let mut bytes = vec![number as u8 & 0x7f];
    while number >= 0x80 {
        number = (number >> 7) - 1;
        bytes.insert(0, number as u8 | 0x80);
    }
    bytes
}

pub fn to_hex(id: &[u8]) -> String {
    let digits = id.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

pub fn from_hex(id: &str) -> Option<Vec<u8>> {
    (0..id.len()).step_by(2).map(|at| u8::from_str_radix(id.get(at..at + 2)?, 16).ok()).collect()
}
