//! A list of items.

/// Many short strings in one allocation.
#[derive(Clone, Debug, Default)]
pub struct List {
    text: String,
    ends: Vec<usize>,
}

impl List {
    /// The number of strings.
    pub fn len(&self) -> u32 {
        self.ends.len() as u32
    }

    /// Whether it has no strings.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The string at `index`, or `None` past the end.
    pub fn get(&self, index: u32) -> Option<&str> {
        let index = index as usize;
        let end = *self.ends.get(index)?;
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        Some(&self.text[start..end])
    }

    /// The strings, in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).filter_map(|index| self.get(index))
    }
}

impl<S: AsRef<str>> Extend<S> for List {
    fn extend<I: IntoIterator<Item = S>>(&mut self, items: I) {
        for item in items {
            self.text += item.as_ref();
            self.ends.push(self.text.len());
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for List {
    fn from_iter<I: IntoIterator<Item = S>>(items: I) -> List {
        let mut list = List::default();
        list.extend(items);
        list
    }
}
