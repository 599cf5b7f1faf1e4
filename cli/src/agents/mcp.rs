//! `forgectl mcp`: Forge's tools for an agent, over standard input and output.

use std::collections::BTreeSet;
use std::env;
use std::os::unix::process::parent_id;

use forge_api::VERSION;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations, object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Invocation;
use super::known::{claude, read_json};
use crate::prelude::*;

/// Lines shown around each match of a pattern.
const CONTEXT_LINES: u32 = 2;
/// Where agents give their tools the id of their session.
const IDS: [&str; 3] = ["FORGE_AGENT_SESSION", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"];
/// Set for the tools of agents that may give no id.
const SIGNS: [&str; 5] = ["FORGE_SESSION", "CLAUDECODE", "GEMINI_CLI", "OPENCODE", "PI_CODING_AGENT"];

/// Says who asks, as far as this process's environment tells.
pub fn recall_request(scope: Option<Scope>) -> RecallRequest {
    let given = |name: &&str| env::var(name).ok().filter(|value| !value.is_empty());
    let mut ids: BTreeSet<_> = IDS.iter().filter_map(given).collect();
    let by_agent = !ids.is_empty() || SIGNS.iter().any(|name| given(name).is_some());
    // An agent that another started has both ids, and nothing says which is its own.
    let agent_session = ids.pop_first().filter(|_| ids.is_empty());
    RecallRequest { scope, by_agent, agent_session, ..RecallRequest::default() }
}

/// Claude Code keeps its servers through `/clear` and `/resume`, so only its own record of the process has the new id.
fn claudes_session() -> Option<String> {
    let record = claude::folder(&Invocation::in_dir("")).join(format!("sessions/{}.json", parent_id()));
    let id = read_json(&record)?["sessionId"].as_str()?.to_owned();
    env::var_os(IDS[1]).map(|_| id)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Offer {
    Recall,
    Route,
    Rate,
    Budget,
}

impl Offer {
    pub fn tool(self) -> Tool {
        let (text, line) = (json!({"type": "string"}), json!({"type": "integer"}));
        let (name, description, properties, required): (_, _, _, &[&str]) = match self {
            Self::Recall => (
                "recall",
                "Brings back what this conversation held before it was summarised or masked, without running anything \
                 again. `query` searches it by words, code names or paths. `reference` gives one whole text: by the \
                 reference in a stub, note or excerpt, else by a call's path or command. Lines or a regex `pattern` \
                 give a part.",
                json!({"query": text, "reference": text, "first_line": line, "last_line": line, "pattern": text}),
                &[],
            ),
            Self::Route => (
                "route",
                "Says which tier, model and effort suit a unit of work, such as execute-task M001/S01/T01, and why. \
                 `model` and `effort` are your own.",
                json!({"unit_type": text, "unit_id": text, "tags": {"type": "array", "items": text}, "model": text, "effort": text}),
                &["unit_type"],
            ),
            Self::Rate => (
                "rate",
                "Rates the model of the last finished unit: over (a cheaper one would do), ok, or under (too weak).",
                json!({"rating": {"type": "string", "enum": ["over", "ok", "under"]}}),
                &["rating"],
            ),
            Self::Budget => ("budget", "The project's spend and ceiling, in USD.", json!({}), &[]),
        };
        let schema = object(json!({"type": "object", "properties": properties, "required": required}));
        let hints = ToolAnnotations::new().read_only(self != Self::Rate).destructive(false).open_world(false);
        Tool::new(name, description, schema).with_annotations(hints)
    }
}

/// Those of any tool. Some models fill in every optional one.
#[derive(Deserialize)]
struct Arguments {
    query: Option<String>,
    reference: Option<String>,
    first_line: Option<u64>,
    last_line: Option<u64>,
    pattern: Option<String>,
    unit_type: Option<String>,
    unit_id: Option<String>,
    tags: Option<Vec<String>>,
    model: Option<String>,
    effort: Option<String>,
    rating: Option<String>,
}

pub async fn serve(tools: &[Offer], cx: &Cx) -> Result<()> {
    let offers = tools.iter().copied().chain([Offer::Recall]).collect();
    let server = Server { offers, cx: cx.anew() };
    server.serve(rmcp::transport::stdio()).await.context("no MCP client spoke on standard input")?.waiting().await?;
    Ok(())
}

struct Server {
    offers: BTreeSet<Offer>,
    cx: Cx,
}

impl Server {
    /// `thread` is the id that Codex sends with each call.
    async fn call(&self, offer: Offer, input: Value, thread: Option<&str>) -> Result<String> {
        // Each call connects anew, since the agent may outlive a daemon.
        let (cx, scope) = (self.cx.anew(), self.cx.scope());
        let given: Arguments = serde_json::from_value(input)?;
        Ok(match offer {
            Offer::Recall => {
                let asker = recall_request(scope);
                let request = RecallRequest {
                    query: given.query.unwrap_or_default(),
                    reference: given.reference.unwrap_or_default(),
                    first_line: given.first_line.filter(|line| *line > 0),
                    last_line: given.last_line.filter(|line| *line > 0),
                    pattern: given.pattern.filter(|pattern| !pattern.is_empty()),
                    context: CONTEXT_LINES,
                    by_agent: true,
                    agent_session: thread.map(Into::into).or_else(claudes_session).or(asker.agent_session),
                    ..asker
                };
                let reply = cx.masking().await?.recall(request).await?.into_inner();
                match reply.matches {
                    Some(0) => format!("None of its {} lines matches.", reply.total_lines),
                    _ => reply.text,
                }
            }
            Offer::Route => {
                let Arguments { unit_type, unit_id, tags, model, effort, .. } = given;
                let unit_type = unit_type.context("missing field `unit_type`")?;
                let (unit_id, tags) = (unit_id.unwrap_or_default(), tags.unwrap_or_default());
                let request = RouteRequest { scope, unit_type, unit_id, tags, model, effort, ..Default::default() };
                serde_json::to_string(cx.routing().await?.route(request).await?.get_ref())?
            }
            Offer::Rate => {
                let request = RateRequest { scope, rating: given.rating.unwrap_or_default(), ..Default::default() };
                cx.routing().await?.rate(request).await?.into_inner().summary
            }
            Offer::Budget => {
                serde_json::to_string(cx.ledger().await?.get_budget(GetBudgetRequest { scope }).await?.get_ref())?
            }
        })
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("forge", VERSION))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.offers.iter().map(|offer| offer.tool()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(offer) = self.offers.iter().find(|offer| offer.tool().name == request.name) else {
            let message = format!("no tool {:?}; `forgectl mcp --tools` offers more than recall", request.name);
            return Err(ErrorData::invalid_params(message, None));
        };
        let thread = context.meta.get("threadId").and_then(Value::as_str);
        let result = match self.call(*offer, request.arguments.unwrap_or_default().into(), thread).await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(render::describe(&error))]),
        };
        Ok(result.into())
    }
}
