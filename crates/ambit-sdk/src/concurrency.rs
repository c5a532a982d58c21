//! Doing several things at once, but not too many.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), ambit::Error> {
//! let doubled = ambit::concurrency::try_map([1, 2, 3], 2, |n| async move { Ok::<_, ambit::Error>(n * 2) }).await?;
//! assert_eq!(doubled, [2, 4, 6]);
//! # Ok(())
//! # }
//! ```

use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};

/// Does `work` for each item, `limit` at a time and at least one, and returns the results in the items' order.
///
/// The first error ends it, and drops the work that is running. So does dropping the future.
pub async fn try_map<T, U, E, F>(
    items: impl IntoIterator<Item = T>,
    limit: usize,
    mut work: impl FnMut(T) -> F,
) -> Result<Vec<U>, E>
where
    F: Future<Output = Result<U, E>>,
{
    let numbered = stream::iter(items)
        .enumerate()
        .map(|(position, item)| work(item).map_ok(move |done| (position, done)));
    let mut results: Vec<_> = numbered.buffer_unordered(limit.max(1)).try_collect().await?;
    results.sort_by_key(|(position, _)| *position);
    Ok(results.into_iter().map(|(_, done)| done).collect())
}
