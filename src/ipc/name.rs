//! The file name that stands for an export's name, which may be any text.

use crate::sys::endpoint::is_reserved_in_file_names;

/// Leaves room for the directory in a socket's path.
const MAX_FILE_NAME: usize = 64;
/// A `~` and 16 hexadecimal digits.
const HASH_BYTES: usize = 17;

/// Writes what a file name cannot hold, or would misread, as `%` and two hexadecimal digits.
fn escape(name: &str) -> impl Iterator<Item = String> {
    name.char_indices().map(|(index, letter)| {
        let is_hiding = letter == '.' && index == 0;
        let is_special = matches!(letter, '/' | '\\' | '%') || letter.is_ascii_control();
        if is_special || is_hiding || is_reserved_in_file_names(letter) {
            format!("%{:02X}", u32::from(letter))
        } else {
            letter.to_string()
        }
    })
}

/// 64-bit FNV-1a, which a client in any language can write in three lines.
fn hash(name: &str) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    name.bytes().fold(0xcbf2_9ce4_8422_2325, step)
}

pub(super) fn file_name(name: &str) -> String {
    let whole: String = escape(name).collect();
    if whole.len() <= MAX_FILE_NAME {
        return whole;
    }
    let mut start = String::new();
    for letter in escape(name) {
        if start.len() + letter.len() > MAX_FILE_NAME - HASH_BYTES {
            break;
        }
        start.push_str(&letter);
    }
    format!("{start}~{:016x}", hash(name))
}

/// A name that has this file name, if there is one.
pub(super) fn name_of_file(file: &str) -> Option<String> {
    let mut pieces = file.split('%');
    let mut name = pieces.next()?.to_owned();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        name.push(u8::from_str_radix(digits, 16).ok()?.into());
        name.push_str(rest);
    }
    (file_name(&name) == file).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_has_a_file_of_its_own_and_comes_back() {
        for (name, file) in [
            ("camera-1.a_b", "camera-1.a_b"),
            ("train/pred", "train%2Fpred"),
            ("train%2fpred", "train%252fpred"),
            ("vue d'été", "vue d'été"),
            ("..", "%2E."),
            ("a\0\\", "a%00%5C"),
        ] {
            assert_eq!(file_name(name), file);
            assert_eq!(name_of_file(file).unwrap(), name);
        }
        assert_eq!(name_of_file(".ticket-1"), None);
    }

    #[test]
    fn a_long_name_is_listed_in_a_form_that_leads_to_the_same_file() {
        let files = ["1", "2"].map(|end| file_name(&("é/".repeat(40) + end)));
        assert_ne!(files[0], files[1]);
        assert!(files[0].len() <= MAX_FILE_NAME);
        assert_eq!(file_name(&name_of_file(&files[0]).unwrap()), files[0]);
    }
}
