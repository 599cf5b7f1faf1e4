//! `quota`: each subscription's windows.

use crate::prelude::*;

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let quota = cx.ledger().await?.get_quota(GetQuotaRequest {}).await?;
    cx.show(quota.get_ref(), |quota| render::document(&quota.document))
}
