//! `forge.v1.Carrying`.

use super::prelude::*;
use crate::plugins::{Order, Outgoing, Patch};
use crate::sessions::check_name;

#[tonic::async_trait]
impl carrying_server::Carrying for Api {
    async fn carry(&self, request: Request<CarriedReport>) -> Reply<CarriedOrders> {
        let CarriedReport { speaker, id, request, response, history } = request.into_inner();
        check_name(&id)?;
        let visit = self.visit(&speaker.unwrap_or_default()).await?;
        let mut orders = CarriedOrders::default();
        let order = if let Some(history) = history {
            orders.notes = visit.take_history(history).await;
            Order::Nothing
        } else if let Some(response) = response {
            visit.take_response(&id, answer(response)?)
        } else if let Some(Err(order)) = request.map(outgoing).transpose()?.map(|it| visit.take_request(&id, it)) {
            order
        } else {
            visit.prepared(&id).await
        };
        match order {
            Order::Send { edit, beta, notes } => {
                (orders.send, orders.beta, orders.notes) = (true, beta.map(Into::into), notes.into());
                orders.edit = edit.map(|Patch { keep_front, text, keep_back }| TextPatch {
                    keep_front: keep_front as u64,
                    text,
                    keep_back: keep_back as u64,
                });
            }
            Order::Refuse(why) => orders.refusal = Some(why),
            Order::Wait => orders.wait = true,
            Order::Resend => orders.resend = true,
            Order::Nothing => {}
        }
        Ok(Response::new(orders))
    }
}

fn outgoing(request: CarriedRequest) -> Result<Outgoing, Error> {
    let CarriedRequest { upstream, path, base, body, compaction, local } = request;
    let TextPatch { keep_front, text, keep_back } = body.unwrap_or_default();
    let body = Patch { keep_front: keep_front as usize, text, keep_back: keep_back as usize };
    Ok(Outgoing { upstream: upstream.parse().map_err(Error::invalid)?, path, base, body, compaction, local })
}

fn answer(CarriedResponse { status, headers, body }: CarriedResponse) -> Result<Option<http::Response<String>>, Error> {
    let Some(status) = status else { return Ok(None) };
    let head = http::Response::builder().status(u16::try_from(status).unwrap_or_default());
    let head = headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    head.body(body).map(Some).map_err(Error::invalid)
}
