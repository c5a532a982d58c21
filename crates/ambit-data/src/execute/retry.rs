//! Repeats work after a failure that has left nothing behind in the database.

use std::time::Duration;

use backon::{ConstantBuilder, ExponentialBuilder, Retryable, Sleeper};

use super::{
    deadline::Deadline,
    failure::{Failure, Result},
    pool::Connections,
};
use crate::error::DatabaseError;

/// The pauses between attempts to get a lock. Only the deadline ends them.
const LOCK_PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(20))
    .with_max_delay(Duration::from_millis(500))
    .without_max_times();

/// The pauses after a conflict or a lost connection. Together they allow for a few seconds without a server.
const FAILURE_PAUSES_MS: [u64; 7] = [0, 10, 50, 200, 500, 1000, 3000];

const POLLING: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(100)).without_max_times();

/// Sleeps between attempts, and wakes as soon as the deadline passes.
fn sleeper(deadline: &Deadline) -> impl Sleeper<Sleep: Send> + Send + use<> {
    let deadline = deadline.clone();
    move |pause| {
        let deadline = deadline.clone();
        async move { _ = deadline.run(tokio::time::sleep(pause)).await }
    }
}

/// An attempt waits only briefly for a lock, so that its connection can serve other calls between attempts.
pub(crate) async fn retry_while_locked<T, F: Future<Output = Result<T>>>(
    deadline: &Deadline,
    attempt: impl Fn() -> F,
) -> Result<T> {
    let is_locked = |failure: &Failure| matches!(failure, Failure::Database(DatabaseError::Locked));
    let attempt = || async {
        if deadline.has_passed() { Err(DatabaseError::Interrupted.into()) } else { attempt().await }
    };
    attempt.retry(LOCK_PAUSES).sleep(sleeper(deadline)).when(is_locked).await
}

/// Repeats a look-up for as long as the transaction that it asks about is still open, or the server is down. Once the
/// deadline has passed, the look-up fails as interrupted.
pub(crate) async fn retry_while_undecided<T, F: Future<Output = Result<T>>>(
    deadline: &Deadline,
    look_up: impl Fn() -> F,
) -> Result<T> {
    let is_undecided = |failure: &Failure| {
        matches!(failure, Failure::Database(DatabaseError::Locked | DatabaseError::Unreachable(_)))
    };
    look_up.retry(POLLING).sleep(sleeper(deadline)).when(is_undecided).await
}

/// Retries a whole transaction after a lock timeout, a conflict with another transaction, or a lost connection.
pub(crate) async fn retry_transaction<C, T, F: Future<Output = Result<T>>>(
    pool: &Connections<C>,
    deadline: &Deadline,
    attempt: impl Fn() -> F,
) -> Result<T> {
    let is_temporary = |failure: &Failure| match failure {
        Failure::Database(DatabaseError::Unreachable(_)) => {
            pool.forget_idle();
            true
        }
        failure => matches!(failure, Failure::Database(DatabaseError::Contended)),
    };
    let pauses = FAILURE_PAUSES_MS.map(Duration::from_millis).into_iter();
    (|| retry_while_locked(deadline, &attempt))
        .retry(pauses)
        .sleep(sleeper(deadline))
        .when(is_temporary)
        .await
}
