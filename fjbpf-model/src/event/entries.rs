//! Packs one thread's entries of a task log into columns, each of which compresses well by itself.
//!
//! Numbers are LEB128. The keys would be most of the bytes, since they are random. But most have come up a moment before, and
//! most others follow from the four before them, since each thread of HotSpot draws its identity hashes from a generator of its own.

use minicbor::bytes::ByteVec;
use minicbor::data::Type;
use minicbor::decode::{Decoder, Error};
use minicbor::{Decode, Encode};

use super::entry::kind;
use crate::units::Nanos;

const FLAGS_AT: u8 = 4;
const ALL_FLAGS: u8 = 7;
/// In an entry's byte: it has the time of the last.
const SAME_TIME: u8 = 0x80;

/// What a reference says of a key. Below `SPELT_OUT` it is the next that the generator gives, with these of the `UNSURE_BITS` flipped.
const SPELT_OUT: u64 = 4;
const ZERO: u64 = 5;
/// From here up, it counts back through the keys that were new, from the latest.
const EARLIER: u64 = 6;
/// A hash lacks the generator's highest bit, on which these two of a later one depend.
const UNSURE_BITS: [u32; 4] = [0, 1 << 12, 1 << 23, 1 << 12 | 1 << 23];
/// The packer finds about this many of the latest keys again.
const REMEMBERED: usize = 4096;

/// [`entry`](super::entry) explains the kinds and the flags.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entry {
    pub time: Nanos,
    pub kind: u8,
    pub flags: u8,
    /// A `BEGIN`'s task type, or a `CLOCK`'s reading.
    pub value: u64,
    pub key: u32,
}

impl Entry {
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

#[derive(Clone, Debug, PartialEq, Encode)]
#[cbor(transparent)]
pub struct Entries(#[n(0)] Columns);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
struct Columns {
    /// A byte for each entry: its kind, above that its flags, and `SAME_TIME`.
    #[n(0)]
    kinds: ByteVec,
    /// The time since the last entry.
    #[n(1)]
    times: ByteVec,
    /// A task type, or how much more the CPU clock reads than it last did.
    #[n(2)]
    values: ByteVec,
    /// One for each entry that has a key.
    #[n(3)]
    references: ByteVec,
    /// Those that are spelt out, in four bytes each.
    #[n(4)]
    keys: ByteVec,
}

#[inline]
fn has_key(kind: u8) -> bool {
    !matches!(kind, kind::CLOCK | kind::IDLE | kind::PAUSE | kind::RESUME | kind::QUIET)
}

/// Marsaglia's xorshift, as HotSpot's `get_next_hash` has it. `keys` has at least four.
#[inline]
fn next_hash(keys: &[u32]) -> u32 {
    let &[first, _, _, last] = keys.last_chunk().unwrap_or(&[0; 4]);
    let mixed = first ^ first << 11;
    (last ^ last >> 19 ^ mixed ^ mixed >> 8) & u32::MAX >> 1
}

#[inline]
fn put_number(bytes: &mut Vec<u8>, mut rest: u64) {
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
}

#[inline]
fn take_number(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    Some(value)
}

fn take_key(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?))
}

impl FromIterator<Entry> for Entries {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let [mut kinds, mut times, mut values, mut references, mut keys] = <[Vec<u8>; 5]>::default();
        let (mut last_time, mut last_clock) = (0, 0);
        let entries = entries.into_iter();
        let room = entries
            .size_hint()
            .1
            .map_or(REMEMBERED, |most| most.saturating_mul(4).min(REMEMBERED).next_power_of_two());
        // The keys that were new, and by a key's lowest bits where among those it may be.
        let (mut known, mut places) = (vec![0; 4], vec![0_u32; room]);
        entries.for_each(|Entry { time, kind, flags, value, key }| {
            let elapsed = time.0.wrapping_sub(std::mem::replace(&mut last_time, time.0));
            kinds.push(kind | flags << FLAGS_AT | if elapsed == 0 { SAME_TIME } else { 0 });
            if elapsed != 0 {
                put_number(&mut times, elapsed);
            }
            match kind {
                kind::CLOCK => {
                    put_number(&mut values, value.wrapping_sub(std::mem::replace(&mut last_clock, value)))
                }
                kind::BEGIN => put_number(&mut values, value),
                _ => {}
            }
            if !has_key(kind) {
                return;
            }
            let place = &mut places[key as usize & (room - 1)];
            let reference = if key == 0 {
                ZERO
            } else if known[*place as usize] == key {
                EARLIER + (known.len() - 1 - *place as usize) as u64
            } else {
                let difference = key ^ next_hash(&known);
                let flipped = UNSURE_BITS.iter().position(|bits| *bits == difference);
                if flipped.is_none() {
                    keys.extend_from_slice(&key.to_le_bytes());
                }
                *place = known.len() as u32;
                known.push(key);
                flipped.map_or(SPELT_OUT, |it| it as u64)
            };
            put_number(&mut references, reference);
        });
        let [kinds, times, values, references, keys] =
            [kinds, times, values, references, keys].map(ByteVec::from);
        Self(Columns { kinds, times, values, references, keys })
    }
}

impl Entries {
    pub fn count(&self) -> usize {
        self.0.kinds.len()
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        let Columns { kinds, times, values, references, keys } = &self.0;
        [kinds, times, values, references, keys].map(|column| column.len()).iter().sum()
    }

    /// It ends early if the columns do not fit each other.
    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        let Columns { kinds, times, values, references, keys } = &self.0;
        let [mut kinds, mut times, mut values, mut references, mut keys] =
            [kinds, times, values, references, keys].map(|column| &column[..]);
        let (mut time, mut clock, mut known) = (0_u64, 0_u64, vec![0; 4]);
        std::iter::from_fn(move || {
            let byte = *kinds.split_off_first()?;
            let (kind, flags) = (byte & 15, byte >> FLAGS_AT & ALL_FLAGS);
            if byte & SAME_TIME == 0 {
                time = time.wrapping_add(take_number(&mut times)?);
            }
            let value = match kind {
                kind::CLOCK => {
                    clock = clock.wrapping_add(take_number(&mut values)?);
                    clock
                }
                kind::BEGIN => take_number(&mut values)?,
                _ => 0,
            };
            let key = match if has_key(kind) { take_number(&mut references)? } else { ZERO } {
                ZERO => 0,
                back @ EARLIER.. => *known.iter().nth_back((back - EARLIER) as usize)?,
                new => {
                    let drawn = UNSURE_BITS.get(new as usize).map(|bits| next_hash(&known) ^ bits);
                    let key = drawn.or_else(|| take_key(&mut keys))?;
                    known.push(key);
                    key
                }
            };
            Some(Entry { time: Nanos(time), kind, flags, value, key })
        })
    }
}

impl<'b, C> Decode<'b, C> for Entries {
    fn decode(decoder: &mut Decoder<'b>, context: &mut C) -> Result<Self, Error> {
        match decoder.datatype()? {
            Type::Bytes => Ok(of_format_1(decoder.bytes()?).collect()),
            _ => Columns::decode(decoder, context).map(Self),
        }
    }
}

/// That has one string of bytes. Each entry is its byte, its time since the last, its whole value if it has one, and its key likewise.
fn of_format_1(mut rest: &[u8]) -> impl Iterator<Item = Entry> {
    let (mut time, most) = (0_u64, rest.len());
    let entries = std::iter::from_fn(move || {
        let byte = *rest.split_off_first()?;
        let (kind, flags) = (byte & 15, byte >> FLAGS_AT & ALL_FLAGS);
        time = time.wrapping_add(take_number(&mut rest)?);
        let value = if matches!(kind, kind::CLOCK | kind::BEGIN) { take_number(&mut rest)? } else { 0 };
        let key = if has_key(kind) { take_key(&mut rest)? } else { 0 };
        Some(Entry { time: Nanos(time), kind, flags, value, key })
    });
    entries.take(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_entries_come_back_as_they_were() {
        for seed in 0..200 {
            let (mut random, mut entries) = (fastrand::Rng::with_seed(seed), Vec::<Entry>::new());
            for _ in 0..random.usize(..2 * REMEMBERED) {
                let (kind, earlier) = (random.u8(..=kind::QUIET), random.choice(&entries).copied());
                let (earlier, last) =
                    (earlier.unwrap_or_default(), entries.last().copied().unwrap_or_default());
                let fresh = random.u32(..);
                let times = [last.time, last.time + Nanos(random.u64(..300)), Nanos(random.u64(..))];
                let key = random.choice([0, earlier.key, fresh]).filter(|_| has_key(kind));
                let value =
                    if matches!(kind, kind::CLOCK | kind::BEGIN) { random.u64(..) >> (seed % 64) } else { 0 };
                let (time, flags) = (random.choice(times).unwrap(), random.u8(..=ALL_FLAGS));
                entries.push(Entry { time, kind, flags, value, key: key.unwrap_or(0) });
            }
            let bytes = minicbor::to_vec(entries.iter().copied().collect::<Entries>()).unwrap();
            assert!(minicbor::decode::<Entries>(&bytes).unwrap().iter().eq(entries), "seed {seed}");
        }
    }

    #[test]
    fn hashes_that_one_thread_drew_in_a_row_are_not_spelt_out() {
        // Of ten new objects, on JDK 25.
        let hashes = [
            1983025922, 1579526446, 1308109015, 11902257, 1660794022, 300031246, 500179317, 824208363,
            1048027629, 1073533248,
        ];
        let entries = hashes.iter().chain(hashes.iter().rev());
        let packed: Entries =
            entries.map(|&key| Entry { kind: kind::SPAWN, key, ..Entry::default() }).collect();
        assert_eq!((packed.0.keys.len(), packed.0.references.len()), (4 * 4, 20));
    }
}
