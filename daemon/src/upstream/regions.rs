//! The clouds that serve Claude by region: where a call goes there, and whether it pays a region's surcharge.

use super::Upstream;

const VERTEX: &str = "https://aiplatform.googleapis.com";
const MANTLE: &str = "https://bedrock-mantle.";

impl Upstream {
    /// Vertex has a host for each location, and an agent may use another location for each model. So its global
    /// host stands for them all.
    pub fn serving(self, path: &str) -> Self {
        let base = self.as_str().strip_prefix(VERTEX).filter(|base| base.is_empty() || base.starts_with('/'));
        let regional = base.zip(vertex_region(path)).and_then(|(base, region)| match region {
            "us" | "eu" => format!("https://aiplatform.{region}.rep.googleapis.com{base}").parse().ok(),
            _ => format!("https://{region}-aiplatform.googleapis.com{base}").parse().ok(),
        });
        regional.unwrap_or(self)
    }

    /// Whether a call to this path stays within one region.
    pub fn is_regional(&self, path: &str) -> bool {
        vertex_region(path).is_some() || self.as_str().starts_with(MANTLE)
    }
}

fn vertex_region(path: &str) -> Option<&str> {
    let (location, _) = path.split_once("/locations/")?.1.split_once("/publishers/")?;
    let is_name = !location.is_empty() && location.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_name && location != "global").then_some(location)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serving(base: &str, location: &str) -> String {
        let path = format!("/projects/p/locations/{location}/publishers/anthropic/models/m:rawPredict");
        base.parse::<Upstream>().unwrap().serving(&path).into()
    }

    #[test]
    fn a_vertex_call_goes_to_the_host_of_its_location() {
        let global = format!("{VERTEX}/v1");
        assert_eq!(serving(&global, "us-east5"), "https://us-east5-aiplatform.googleapis.com/v1");
        assert_eq!(serving(&global, "eu"), "https://aiplatform.eu.rep.googleapis.com/v1");
        for no_region in ["global", "", "example.com/x", "a@b"] {
            assert_eq!(serving(&global, no_region), global);
        }
    }

    #[test]
    fn another_upstream_is_kept() {
        for own in ["http://localhost:1/vertex", "https://aiplatform.googleapis.com.example"] {
            assert_eq!(serving(own, "us-east5"), own);
        }
    }
}
