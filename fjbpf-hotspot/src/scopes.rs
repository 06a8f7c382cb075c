//! Reads a compiled method's debug information: which inlined methods and lines each piece of code stands for.

use std::sync::{Mutex, OnceLock};

use fjbpf_model::sync::lock;
use rustc_hash::FxHashMap;

use super::layout::BlobFields;
use super::method_table::MethodId;

/// The JIT inlines about 15 deep, and method handles can add many more.
const MAX_INLINING: usize = 256;

/// One of the methods that a piece of compiled code stands for.
#[derive(Clone, Copy)]
pub struct Scope {
    pub method: MethodId,
    pub line: Option<u32>,
}

/// What is sure of a place between the points of sparsely described code.
#[derive(Clone, Copy)]
pub struct Between {
    /// The address of a point that lies ahead.
    pub point: u64,
    /// So many of that point's scopes, from the outermost, hold for the place too.
    pub scopes: usize,
    /// In the innermost of those.
    pub line: Option<u32>,
}

/// Describes the code that ends at some offset: a call's point is at its return address.
struct Point {
    scope: usize,
    decoded: OnceLock<Vec<Scope>>,
}

pub struct DebugInfo {
    /// Only safepoints are described, as in code that was compiled before an agent asked for more.
    pub is_sparse: bool,
    method: u64,
    points: Vec<Point>,
    /// Theirs, in order. They are kept apart so that a search touches little memory.
    offsets: Vec<u32>,
    /// By address, the places that have been worked out.
    between: Mutex<FxHashMap<u64, Between>>,
    scopes: Vec<u8>,
    metadata: Vec<u8>,
    /// For code that no point describes.
    outermost: OnceLock<Vec<Scope>>,
}

impl DebugInfo {
    pub(super) fn new(
        fields: &BlobFields,
        method: u64,
        [points, scopes, metadata]: [Vec<u8>; 3],
        safepoints: Option<u64>,
    ) -> Self {
        let point = |bytes: &[u8]| {
            let scope = fields.point_scope.get(bytes).filter(|scope| *scope != 0)? as usize;
            Some((fields.point_pc.get(bytes)? as u32, Point { scope, decoded: OnceLock::new() }))
        };
        let (offsets, points): (Vec<_>, Vec<_>) =
            points.chunks(fields.point_size as usize).filter_map(point).collect();
        let is_sparse = safepoints.is_some_and(|safepoints| points.len() as u64 <= safepoints);
        let (between, outermost) = Default::default();
        Self { is_sparse, method, points, offsets, between, scopes, metadata, outermost }
    }

    /// Whether the compiler recorded this offset, as it does for every call of Java code.
    pub fn describes(&self, offset: u64) -> bool {
        offset.try_into().is_ok_and(|offset| self.offsets.binary_search(&offset).is_ok())
    }

    pub fn known_between(&self, pc: u64) -> Option<Between> {
        lock(&self.between).get(&pc).copied()
    }

    pub(super) fn remember_between(&self, pc: u64, place: Between) {
        lock(&self.between).insert(pc, place);
    }

    /// `scope` makes one from a method's address, and from a bytecode index if there is one.
    pub(super) fn scopes(
        &self,
        offset: u64,
        excluded: u32,
        mut scope: impl FnMut(u64, Option<u32>) -> Option<Scope>,
    ) -> &[Scope] {
        let point = self.points.get(self.offsets.partition_point(|its| u64::from(*its) < offset));
        let decoded = point.map(|it| {
            it.decoded.get_or_init(|| self.decode(it.scope, excluded, &mut scope).unwrap_or_default())
        });
        decoded
            .filter(|scopes| !scopes.is_empty())
            .unwrap_or_else(|| self.outermost.get_or_init(|| scope(self.method, None).into_iter().collect()))
    }

    fn decode(
        &self,
        mut at: usize,
        excluded: u32,
        scope: &mut impl FnMut(u64, Option<u32>) -> Option<Scope>,
    ) -> Option<Vec<Scope>> {
        let mut scopes = Vec::new();
        while at != 0 && scopes.len() < MAX_INLINING {
            let mut numbers = Unsigned5 { bytes: self.scopes.get(at..)?, excluded };
            let (caller, index, position) = (numbers.next()?, numbers.next()?, numbers.next()?);
            let address = self.metadata.get(8 * index.checked_sub(1)? as usize..)?.first_chunk()?;
            // The position is one more than the bytecode index, and 0 on entry.
            scopes.push(scope(u64::from_le_bytes(*address), Some(position.saturating_sub(1)))?);
            at = caller as usize;
        }
        Some(scopes)
    }
}

/// HotSpot's variable-length numbers: bytes from 192 up are followed by more, which count 64 times as much.
pub(crate) struct Unsigned5<'a> {
    pub bytes: &'a [u8],
    pub excluded: u32,
}

impl Unsigned5<'_> {
    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    pub fn next(&mut self) -> Option<u32> {
        let mut sum = 0_u32;
        for place in 0..5 {
            let byte = u32::from(self.byte()?);
            sum = sum.wrapping_add(byte.checked_sub(self.excluded)? << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    pub fn next_signed(&mut self) -> Option<i32> {
        self.next().map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_in_both_codings() {
        assert_eq!(Unsigned5 { bytes: &[232, 12], excluded: 0 }.next(), Some(1000));
        assert_eq!(Unsigned5 { bytes: &[233, 13], excluded: 1 }.next(), Some(1000));
        assert_eq!(Unsigned5 { bytes: &[5], excluded: 0 }.next_signed(), Some(-3));
        assert_eq!(Unsigned5 { bytes: &[0], excluded: 1 }.next(), None);
    }
}
