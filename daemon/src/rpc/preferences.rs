//! `forge.v1.Preferences`.

use forge_config::{Entry, FILE, Layer};

use super::prelude::*;

#[tonic::async_trait]
impl preferences_server::Preferences for Api {
    async fn init(&self, request: Request<InitRequest>) -> Reply<InitReply> {
        let (project, _) = self.scope(request.into_inner().scope).await?;
        let (path, created) = blocking(move || Ok(forge_config::init(&project.preferences_dir())?)).await?;
        Ok(Response::new(InitReply { path: path.display().to_string(), created }))
    }

    async fn get_preferences(&self, request: Request<GetPreferencesRequest>) -> Reply<EffectivePreferences> {
        let (project, _) = self.scope(request.into_inner().scope).await?;
        let settings = project.settings();
        let file = |layer: &Layer, folder: &std::path::Path| match layer.file.as_str() {
            "" => folder.join(FILE).display().to_string(),
            file => file.to_owned(),
        };
        Ok(Response::new(EffectivePreferences {
            settings: settings.entries.iter().map(setting).collect(),
            user_file: file(&settings.user, self.home.config_dir()),
            project_file: file(&settings.project, project.preferences_dir().path()),
            errors: settings.errors.clone(),
            warnings: settings.warnings.clone(),
        }))
    }
}

fn setting(entry: &Entry) -> Setting {
    Setting { key: entry.key.to_string(), value: entry.value.to_string(), source: entry.source.as_str().to_owned() }
}
