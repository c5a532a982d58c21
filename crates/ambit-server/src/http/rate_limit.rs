//! Rate limits on each user's requests, and on each address's failed sign-ins.

use std::{
    hash::Hash,
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
    sync::atomic::{AtomicU32, Ordering},
};

use ambit_core::{Caller, Error, ErrorCode, Reason, TenantId, UserId};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};

use super::{
    error::{HttpError, HttpResult},
    spec::ServerSpec,
};

const RATE_LIMITED: Reason = Reason::new(ErrorCode::RateLimited, "rate_limited");
const TOO_MANY_FAILURES: Reason = Reason::new(ErrorCode::RateLimited, "too_many_failed_sign_ins");
const CHECKS_BETWEEN_SWEEPS: u32 = 4096;

pub(super) struct RateLimits {
    users: RateLimit<(Option<TenantId>, UserId)>,
    failures: RateLimit<IpAddr>,
}

impl RateLimits {
    pub(super) fn new(settings: &ServerSpec) -> Self {
        Self {
            users: RateLimit::per_minute(settings.rate_limit),
            failures: RateLimit::per_minute(settings.failed_sign_in_limit),
        }
    }

    pub(super) fn count_request(&self, caller: &Caller) -> HttpResult<()> {
        self.users.check(&(caller.tenant().cloned(), caller.user().clone()), RATE_LIMITED)
    }

    /// IPv6 addresses are counted by /64, because one subscriber has that many.
    pub(super) fn count_failed_sign_in(&self, address: IpAddr) -> HttpResult<()> {
        let subscriber = match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        self.failures.check(&subscriber, TOO_MANY_FAILURES)
    }
}

struct RateLimit<K: Hash + Eq + Clone> {
    limiter: Option<DefaultKeyedRateLimiter<K>>,
    checks: AtomicU32,
}

impl<K: Hash + Eq + Clone> RateLimit<K> {
    fn per_minute(limit: u32) -> Self {
        let quota = NonZeroU32::new(limit).map(Quota::per_minute);
        Self { limiter: quota.map(RateLimiter::keyed), checks: AtomicU32::new(0) }
    }

    fn check(&self, key: &K, reason: Reason) -> HttpResult<()> {
        let Some(limiter) = &self.limiter else { return Ok(()) };
        if self.checks.fetch_add(1, Ordering::Relaxed).is_multiple_of(CHECKS_BETWEEN_SWEEPS) {
            limiter.retain_recent();
        }
        limiter.check_key(key).map_err(|refusal| {
            let seconds = refusal.wait_time_from(limiter.clock().now()).as_secs() + 1;
            let error = Error::new(reason, format!("Too many requests. Try again in {seconds} s."));
            HttpError { error, retry_after: Some(seconds) }
        })
    }
}
