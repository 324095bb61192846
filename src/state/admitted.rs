//! The membership knows restores by name. This tells the object that it means from a later one of that name.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Admitted {
    pub source: String,
    pub uid: String,
    /// The EtcdCluster's. Both UIDs change in a move, or when the management cluster is restored.
    pub store_uid: String,
}

impl Admitted {
    /// `earlier` is not known of a restore that an older release has begun. `is_owned` is whether this
    /// object has our owner reference, which only an admitted one is given.
    pub fn is_same_as(&self, earlier: Option<&Self>, is_owned: bool) -> bool {
        match earlier {
            Some(earlier) if earlier.store_uid == self.store_uid => earlier == self,
            earlier => is_owned && earlier.is_none_or(|earlier| earlier.source == self.source),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restore_is_the_same_after_a_move_but_not_when_it_is_made_again() {
        let of = |source: &str, uid: &str, store: &str| Admitted {
            source: source.into(),
            uid: uid.into(),
            store_uid: store.into(),
        };
        let first = of("latest", "1", "a");
        assert!(
            first.is_same_as(Some(&first), false) && first.is_same_as(None, true) && !first.is_same_as(None, false)
        );
        assert!(!of("latest", "2", "a").is_same_as(Some(&first), true));
        assert!(of("latest", "2", "b").is_same_as(Some(&first), true));
        assert!(!of("latest", "2", "b").is_same_as(Some(&first), false));
        assert!(!of("survivor", "2", "b").is_same_as(Some(&first), true));
    }
}
