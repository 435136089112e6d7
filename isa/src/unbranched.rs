//! Conditional work without a branch, for conditions that a processor cannot predict.

/// A vector that can grow on a condition.
pub trait PushIf<T> {
    /// Pushes `item` if `condition` holds, in the same time either way.
    fn push_if(&mut self, condition: bool, item: T);
}

impl<T: Copy> PushIf<T> for Vec<T> {
    #[inline(always)]
    fn push_if(&mut self, condition: bool, item: T) {
        let length = self.len() + usize::from(condition);
        self.push(item);
        self.truncate(length);
    }
}
