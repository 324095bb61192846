//! Ranges of keys: moving them under a tenant's prefix, and telling which store holds them.

#[cfg(test)]
mod tests;

/// As a range's end, it stands for the end of all keys.
const OPEN_END: &[u8] = b"\0";

/// It ends in a slash, so the keys under it are a range with an end.
#[derive(Clone, Debug, PartialEq)]
pub struct Prefix(String);

impl Prefix {
    pub fn new(text: &str) -> Option<Self> {
        text.ends_with('/').then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn holds(&self, key: &[u8]) -> bool {
        key.starts_with(self.0.as_bytes())
    }

    pub fn add(&self, key: &mut Vec<u8>) {
        *key = [self.0.as_bytes(), key].concat();
    }

    pub fn add_to_range(&self, key: &mut Vec<u8>, end: &mut Vec<u8>) {
        self.add(key);
        if end == OPEN_END {
            *end = past(&self.0[..self.0.len() - 1]);
        } else if !end.is_empty() {
            self.add(end);
        }
    }

    /// Returns whether the key had the prefix.
    pub fn remove(&self, key: &mut Vec<u8>) -> bool {
        let held = self.holds(key);
        if held {
            key.drain(..self.0.len());
        }
        held
    }
}

/// The first key after all of those under `folder/`.
fn past(folder: &str) -> Vec<u8> {
    [folder.as_bytes(), &[b'/' + 1]].concat()
}

/// The keys from `start` up to but without `end`. It is never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    start: Vec<u8>,
    end: End,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Before(Vec<u8>),
    Open,
}

impl Span {
    /// Reads a range as etcd does. One that holds nothing counts as its first key, since some store
    /// has to answer for it.
    pub fn new(key: &[u8], end: &[u8]) -> Self {
        let end = match end {
            OPEN_END => End::Open,
            _ if end > key => End::Before(end.into()),
            _ => End::Before([key, b"\0"].concat()),
        };
        Self { start: key.into(), end }
    }

    fn ends_after(&self, key: &[u8]) -> bool {
        match &self.end {
            End::Before(end) => end.as_slice() > key,
            End::Open => true,
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.ends_after(&other.start) && other.ends_after(&self.start)
    }

    fn covers(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The least span that covers both.
    pub fn with(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// Keys that no one store holds.
#[derive(Debug, PartialEq)]
pub struct Straddles;

pub struct Routes<S>(Vec<(Span, S)>);

impl<S: Clone + PartialEq> Routes<S> {
    /// Each key stands for itself, from which consistent lists read their revision, and for all
    /// under it. What sorts between the two, such as `key.io`, is another resource.
    pub fn new<'a>(routes: impl IntoIterator<Item = (&'a str, S)>) -> Self {
        let spans = routes.into_iter().flat_map(|(key, store)| {
            let under = Span::new(format!("{key}/").as_bytes(), &past(key));
            [(Span::new(key.as_bytes(), b""), store.clone()), (under, store)]
        });
        Self(spans.collect())
    }

    /// The store that holds the span, unless that is the main one.
    pub fn store_of(&self, span: &Span) -> Result<Option<&S>, Straddles> {
        let mut found = None;
        for (routed, store) in self.0.iter().filter(|(routed, _)| routed.overlaps(span)) {
            if !routed.covers(span) || found.is_some_and(|found| found != store) {
                return Err(Straddles);
            }
            found = Some(store);
        }
        Ok(found)
    }

    /// Whether every key of the span goes to the same store under both.
    pub fn agree_on(&self, other: &Self, span: &Span) -> bool {
        let within = |these: &Self, those: &Self| {
            these.0.iter().filter(|(routed, _)| routed.overlaps(span)).all(|route| those.0.contains(route))
        };
        within(self, other) && within(other, self)
    }
}
