//! Defines the flags and the variables that say where and how `serve` sends profiles.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use fjbpf_model::text::parse_size;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use super::{say, wrong_usage};
use crate::serve::otlp::{Client, Endpoint, Exporter, Tls};

const HEADERS: &str = "OTEL_EXPORTER_OTLP_HEADERS";
const ATTRIBUTES: &str = "OTEL_RESOURCE_ATTRIBUTES";

#[derive(clap::Args)]
#[command(next_help_heading = "OpenTelemetry")]
pub struct OtlpArgs {
    /// Send profiles to this collector, by OTLP over HTTP: http://localhost:4318
    #[arg(long, value_name = "URL")]
    otlp: Option<Endpoint>,
    /// A header for each request; keep secrets in OTEL_EXPORTER_OTLP_HEADERS, which `ps` does not show
    #[arg(long, value_name = "NAME=VALUE", requires = "otlp")]
    otlp_header: Vec<String>,
    /// An attribute for every process, as in OTEL_RESOURCE_ATTRIBUTES
    #[arg(long, value_name = "NAME=VALUE", requires = "otlp")]
    otlp_attribute: Vec<String>,
    /// Trust these authorities, in place of the system's
    #[arg(long, value_name = "PEM", requires = "otlp")]
    otlp_ca: Option<PathBuf>,
    /// Show the collector this certificate
    #[arg(long, value_name = "PEM", requires_all = ["otlp", "otlp_key"])]
    otlp_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "PEM", requires = "otlp_cert")]
    otlp_key: Option<PathBuf>,
    /// Memory for requests that wait; beyond it the oldest are dropped
    #[arg(long, value_name = "SIZE", default_value = "32M", value_parser = parse_size, requires = "otlp")]
    otlp_queue: u64,
}

impl OtlpArgs {
    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.otlp.as_ref()
    }

    pub fn exporter(&self) -> Result<Option<Exporter>> {
        let Some(endpoint) = self.otlp.clone() else { return Ok(None) };
        let tls = Tls {
            authorities: self.otlp_ca.clone(),
            identity: self.otlp_cert.clone().zip(self.otlp_key.clone()),
        };
        if !endpoint.is_secure() && (tls.authorities.is_some() || tls.identity.is_some()) {
            wrong_usage("certificates mean nothing to an http:// address; give --otlp an https:// one");
        }
        let mut headers = HeaderMap::new();
        for (name, value) in pairs(HEADERS, "--otlp-header", &self.otlp_header) {
            let Some((name, value)) = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
            else {
                wrong_usage(&format!(
                    "a header in --otlp-header or {HEADERS} holds what HTTP forbids; remove spaces from its name, and line breaks"
                ))
            };
            headers.insert(name, value);
        }
        let host = ("host.name".into(), rustix::system::uname().nodename().to_string_lossy().into());
        let attributes: BTreeMap<_, _> =
            [host].into_iter().chain(pairs(ATTRIBUTES, "--otlp-attribute", &self.otlp_attribute)).collect();
        Ok(Some(Exporter::start(Client::new(endpoint, headers, &tls)?, attributes, self.otlp_queue, say)))
    }
}

/// The variable's and then the flag's. What is wrong is not shown, since it may be a secret.
fn pairs(variable: &str, flag: &str, given: &[String]) -> Vec<(String, String)> {
    let split = |source: &str, pair: &str| match pair
        .split_once('=')
        .map(|(name, value)| (name.trim(), value.trim()))
    {
        Some((name, value)) if !name.is_empty() => (name.to_owned(), value.to_owned()),
        _ => wrong_usage(&format!("{source} has an entry that is not NAME=VALUE; write each so")),
    };
    let listed = std::env::var(variable).unwrap_or_default();
    let listed = listed.split(',').filter(|pair| !pair.trim().is_empty()).map(|pair| split(variable, pair));
    let decoded = listed
        .map(|(name, value)| (name, percent_encoding::percent_decode_str(&value).decode_utf8_lossy().into()));
    decoded.chain(given.iter().map(|pair| split(flag, pair))).collect()
}
