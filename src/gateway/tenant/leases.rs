//! A tenant's lease IDs. They say all that any gateway needs to know, so none keeps a record.
//!
//! | Bits | Content |
//! |---|---|
//! | 1 | zero |
//! | 15 | the tenant's number |
//! | 14 | the TTL, as a unit and a count |
//! | 14 | when it was granted, in seconds, wrapping |
//! | 8 | a mark of the cluster ID, which changes when the store is rebuilt |
//! | 12 | a serial number |

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

/// Takes the place of another's ID, so that etcd itself answers as for a lease that does not exist.
/// etcd chooses no negative IDs.
const ABSENT: i64 = i64::MIN + 1;

const NUMBER: Field = Field { shift: 48, bits: 15 };
const TTL_UNIT: Field = Field { shift: 46, bits: 2 };
const TTL_COUNT: Field = Field { shift: 34, bits: 12 };
const GRANTED: Field = Field { shift: 20, bits: 14 };
const CLUSTER: Field = Field { shift: 12, bits: 8 };
const SERIAL: Field = Field { shift: 0, bits: 12 };

const UNIT_SECONDS: [i64; 4] = [1, 60, 3600, 86_400];
/// An API server uses a lease for a minute, so an older one need not come back.
const REVIVAL_SECONDS: i64 = 600;
const CLOCK_SKEW_SECONDS: i64 = 60;

struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    const fn largest(&self) -> i64 {
        (1 << self.bits) - 1
    }

    fn holding(&self, value: i64) -> i64 {
        (value & self.largest()) << self.shift
    }

    fn of(&self, id: i64) -> i64 {
        (id >> self.shift) & self.largest()
    }
}

pub struct Leases {
    pub number: u16,
    serial: AtomicU16,
}

impl Leases {
    pub fn new(number: u16) -> Option<Self> {
        // Gateways start apart, so that they seldom choose the same ID.
        let serial = AtomicU16::new(fastrand::u16(..));
        (1..=NUMBER.largest()).contains(&number.into()).then_some(Self { number, serial })
    }

    pub fn owns(&self, id: i64) -> bool {
        id > 0 && NUMBER.of(id) == i64::from(self.number)
    }

    /// The ID to send to etcd. Zero means no lease.
    pub fn confined(&self, id: i64) -> i64 {
        if id == 0 || self.owns(id) { id } else { ABSENT }
    }

    pub fn new_id(&self, ttl: i64, cluster: u64, now: i64) -> i64 {
        let ttl = ttl.clamp(1, TTL_COUNT.largest() * UNIT_SECONDS[3]);
        let unit = UNIT_SECONDS.iter().take_while(|seconds| ttl > TTL_COUNT.largest() * *seconds).count();
        NUMBER.holding(self.number.into())
            | TTL_UNIT.holding(unit as i64)
            | TTL_COUNT.holding((ttl + UNIT_SECONDS[unit] - 1) / UNIT_SECONDS[unit])
            | GRANTED.holding(now)
            | CLUSTER.holding(cluster as i64)
            | SERIAL.holding(self.serial.fetch_add(1, Relaxed).into())
    }

    /// The TTL with which to grant a missing lease again, if only a rebuild has taken it. One that
    /// this very store granted was revoked or has expired.
    pub fn lost_in_rebuild(&self, id: i64, cluster: u64, now: i64) -> Option<i64> {
        let ttl = TTL_COUNT.of(id) * UNIT_SECONDS[TTL_UNIT.of(id) as usize];
        let age = ((now + CLOCK_SKEW_SECONDS - GRANTED.of(id)) & GRANTED.largest()) - CLOCK_SKEW_SECONDS;
        let rebuilt = CLUSTER.of(id) != CLUSTER.of(CLUSTER.holding(cluster as i64));
        (self.owns(id) && rebuilt && age < ttl.min(REVIVAL_SECONDS)).then_some(ttl)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000;

    #[test]
    fn an_id_is_only_its_tenants_and_keeps_at_least_its_ttl() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (number, now, cluster) = (random.u16(1..32767), NOW + random.i64(0..100_000), random.u64(..));
            let (own, other) = (Leases::new(number).unwrap(), Leases::new(number + 1).unwrap());
            let ttl = random.i64(1..1 << 28) >> random.u32(..28) | 1;
            let id = own.new_id(ttl, cluster, now);
            assert_eq!([own.confined(id), other.confined(id), own.confined(id | i64::MIN)], [id, ABSENT, ABSENT]);
            assert_eq!(other.lost_in_rebuild(id, !cluster, now), None);
            let again = own.lost_in_rebuild(id, !cluster, now).unwrap();
            assert!(again == ttl || (ttl > 4095 && again > ttl && again < ttl + ttl / 50), "{ttl} became {again}");
        }
    }

    #[test]
    fn a_lease_comes_back_only_after_a_rebuild_and_before_it_would_have_expired() {
        let leases = Leases::new(7).unwrap();
        let (short, long) = (leases.new_id(30, 1, NOW), leases.new_id(3660, 1, NOW));
        assert_eq!(leases.lost_in_rebuild(long, 1, NOW), None);
        assert_eq!([-5, 29, 30].map(|age| leases.lost_in_rebuild(short, 2, NOW + age)), [Some(30), Some(30), None]);
        assert_eq!([599, 600].map(|age| leases.lost_in_rebuild(long, 2, NOW + age)), [Some(3660), None]);
    }
}
