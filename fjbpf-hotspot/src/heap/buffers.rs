//! Reads the JDK's own count of the memory behind direct byte buffers.

use super::classes::BITS;
use super::{Heap, Result};

impl Heap<'_> {
    /// The bytes that they have, and the most that the JDK will allow them if it has worked that out.
    pub fn direct_buffers(&self) -> Result<(u64, Option<u64>)> {
        let Some(class) = self.boot_class(BITS)? else { return Ok((0, None)) };
        let bits = self.statics(class)?;
        let count =
            bits.optional("RESERVED_MEMORY|reservedMemory", "java/util/concurrent/atomic/AtomicLong")?;
        let bytes = count.map_or(Ok(0), |count| count.number("value"))?.max(0).cast_unsigned();
        Ok((bytes, u64::try_from(bits.number("MAX_MEMORY|maxMemory")?).ok().filter(|_| bytes > 0)))
    }
}
