//! Decides how many virtual threads a census draws at a time.
//!
//! They are all drawn first, and then read one by one. One that ends meanwhile is missed, and one that starts does not
//! make up for it. So where threads are short-lived, few are drawn at a time.

const SIZES: (usize, usize) = (4, 64);
/// The size is halved if this many of the threads that are drawn have ended, within this many. It is doubled if none has.
const TOO_MANY_ENDED: (u32, u32) = (5, 256);

pub struct Batch {
    size: usize,
    /// Since the size was last judged.
    drawn: u32,
    ended: u32,
}

impl Default for Batch {
    fn default() -> Self {
        Self { size: SIZES.1, drawn: 0, ended: 0 }
    }
}

impl Batch {
    /// About how many to draw from the outermost sets, and again from the sets of their scopes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// A thread that was drawn has been read.
    pub fn note(&mut self, has_ended: bool) {
        (self.drawn, self.ended) = (self.drawn + 1, self.ended + u32::from(has_ended));
        let size = match (self.ended, self.drawn) {
            (ended, _) if ended == TOO_MANY_ENDED.0 => self.size / 2,
            (_, drawn) if drawn < TOO_MANY_ENDED.1 => return,
            (0, _) => 2 * self.size,
            _ => self.size,
        };
        *self = Self { size: size.clamp(SIZES.0, SIZES.1), drawn: 0, ended: 0 };
    }
}
