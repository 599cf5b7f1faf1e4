//! `forge.v1.Following`.

use super::prelude::*;
use crate::transcripts::Place;

#[tonic::async_trait]
impl following_server::Following for Api {
    async fn start_following(&self, request: Request<FollowingRequest>) -> Reply<FollowedPlaces> {
        let FollowingRequest { agent, paths, threshold_tokens } = request.into_inner();
        let paths = paths.into_iter().map(PathBuf::from).collect();
        self.transcripts.start(&agent, paths, threshold_tokens.map(Tokens)).await?;
        self.followed()
    }

    async fn stop_following(&self, request: Request<FollowingRequest>) -> Reply<FollowedPlaces> {
        let FollowingRequest { agent, paths, .. } = request.into_inner();
        self.transcripts.stop(&agent, paths.into_iter().map(PathBuf::from).collect()).await?;
        self.followed()
    }

    async fn list_followed(&self, _: Request<ListFollowedRequest>) -> Reply<FollowedPlaces> {
        self.followed()
    }

    async fn catch_up(&self, request: Request<CatchUpRequest>) -> Reply<CaughtUp> {
        self.transcripts.catch_up(Some(Path::new(&request.into_inner().path))).await;
        Ok(Response::new(CaughtUp {}))
    }
}

impl Api {
    fn followed(&self) -> Reply<FollowedPlaces> {
        let place = |Place { agent, path, since, last_call, damaged_lines, problem, .. }| FollowedPlace {
            agent,
            path: path.display().to_string(),
            since: since.to_string(),
            problem,
            last_call: text(last_call),
            damaged_lines,
        };
        let places = self.transcripts.places().map_err(Error::from)?;
        Ok(Response::new(FollowedPlaces { places: places.into_iter().map(place).collect() }))
    }
}
