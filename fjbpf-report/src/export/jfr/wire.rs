//! Encodes JFR's numbers, strings and events.

/// What JFR's readers show as a time that is not known.
pub const UNKNOWN: u64 = i64::MIN.cast_unsigned();
const NULL: u8 = 0;
const UTF_8: u8 = 3;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// Also a boolean, and the key of a constant. A key of 0 is null.
    Number(u64),
    Text(Option<&'a str>),
}

#[derive(Default)]
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    /// As LEB128, except that a ninth byte holds all eight of the bits that are left.
    pub fn number(&mut self, mut rest: u64) {
        for _ in 0..8 {
            if rest < 0x80 {
                break;
            }
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
    }

    pub fn numbers(&mut self, numbers: impl IntoIterator<Item = u64>) {
        for number in numbers {
            self.number(number);
        }
    }

    pub fn values<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) {
        for value in values {
            match value {
                Value::Number(number) => self.number(number),
                Value::Text(None) => self.0.push(NULL),
                Value::Text(Some(text)) => {
                    self.0.push(UTF_8);
                    self.number(text.len() as u64);
                    self.0.extend_from_slice(text.as_bytes());
                }
            }
        }
    }

    /// An event starts with its size, which counts its own bytes too.
    pub fn event(&mut self, body: &Self) {
        let with_own = |own: u32| body.0.len() as u64 + u64::from(own);
        let own = (1..9).find(|own| with_own(*own) >> (7 * own) == 0).unwrap_or(9);
        self.number(with_own(own));
        self.0.extend_from_slice(&body.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ninth_byte_is_whole_and_a_size_counts_itself() {
        let mut bytes = Bytes::default();
        bytes.numbers([300, UNKNOWN]);
        assert_eq!(bytes.0, [&[0xac, 2][..], &[0x80; 9]].concat());
        for (body, size) in [(126, &[127][..]), (127, &[0x81, 1])] {
            let mut bytes = Bytes::default();
            bytes.event(&Bytes(vec![0; body]));
            assert_eq!(bytes.0, [size, &vec![0; body]].concat());
        }
    }
}
