//! Sends one request of OTLP over HTTP, and works out what its answer means.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use fjbpf_model::text::clip;
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceResponse;
use prost::Message;
use ureq::http::{HeaderMap, Uri};
use ureq::{Agent, Proxy};

use super::Tls;

const PATH: &str = "/v1development/profiles";
const PROTOBUF: &str = "application/x-protobuf";
const TIME_OUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: u64 = 64 << 10;
/// A wrong `Retry-After` must not silence a machine for good.
const LONGEST_ASKED: Duration = Duration::from_secs(600);

/// A collector's URL. It is shown without its credentials or its query, which may be secret.
#[derive(Clone)]
pub struct Endpoint(Uri);

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (base, query) = text.split_at(text.find('?').unwrap_or(text.len()));
        let base = base.trim_end_matches('/').trim_end_matches(PATH);
        let is_sound = |uri: &Uri| {
            let (host, place) =
                (uri.host().unwrap_or_default(), uri.authority().map_or("", |it| it.as_str()));
            matches!(uri.scheme_str(), Some("http" | "https"))
                && !host.is_empty()
                && (uri.port().is_some() || place.ends_with(host))
        };
        let uri = format!("{base}{PATH}{query}").parse().ok().filter(is_sound);
        uri.map(Self).ok_or("give the collector's address for OTLP over HTTP, such as http://localhost:4318")
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = self.0.authority().and_then(|it| it.as_str().rsplit('@').next());
        write!(
            f,
            "{}://{}{}",
            self.0.scheme_str().unwrap_or_default(),
            place.unwrap_or_default(),
            self.0.path()
        )
    }
}

impl Endpoint {
    pub fn is_secure(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    fn is_local(&self) -> bool {
        let host = self.0.host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

pub struct Client {
    pub endpoint: Endpoint,
    agent: Agent,
    headers: HeaderMap,
}

pub(super) enum Outcome {
    /// The collector has taken the request, which must not be sent again.
    Taken { rejected: u64, trouble: Option<Trouble> },
    Later {
        /// The collector found it over a limit, which it may always be. Otherwise the collector is down.
        is_over_limit: bool,
        asked: Option<Duration>,
        trouble: Trouble,
    },
}

pub(super) struct Trouble {
    /// Without the collector's own words, which may differ each time.
    pub kind: String,
    pub message: String,
}

/// The part of `google.rpc.Status` that says what went wrong.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

impl Client {
    pub fn new(endpoint: Endpoint, headers: HeaderMap, tls: &Tls) -> Result<Self> {
        let config = Agent::config_builder()
            .user_agent(concat!("fjbpf/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(TIME_OUT))
            .http_status_as_error(false)
            // Profiles and headers go only where they were told to.
            .max_redirects(0)
            .proxy(Proxy::try_from_env().filter(|_| !endpoint.is_local()));
        let config = if endpoint.is_secure() { config.tls_config(tls.load()?) } else { config };
        Ok(Self { endpoint, agent: config.build().into(), headers })
    }

    pub(super) fn post(&self, gzipped: &[u8], profiles: u64) -> Outcome {
        let request =
            self.agent.post(&self.endpoint.0).content_type(PROTOBUF).header("Content-Encoding", "gzip");
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let (head, mut body) = match request.send(gzipped) {
            Ok(response) => response.into_parts(),
            Err(error) => {
                return Outcome::Later {
                    is_over_limit: false,
                    asked: None,
                    trouble: self.unreachable(&error),
                };
            }
        };
        let body = body.with_config().limit(ANSWER_BYTES).read_to_vec().unwrap_or_default();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let answered = |words: &str, remedy: &str| {
            let words =
                if words.is_empty() { String::new() } else { format!(" ({})", clip(words.trim(), 200)) };
            let message = format!("{} refused profiles with {}{words}{remedy}", self.endpoint, head.status);
            Trouble { kind: head.status.to_string(), message }
        };
        if head.status.is_success() {
            let partial = ExportProfilesServiceResponse::decode(&*body)
                .ok()
                .and_then(|it| it.partial_success)
                .unwrap_or_default();
            let rejected =
                partial.rejected_profiles.try_into().map_or(0, |rejected: u64| rejected.min(profiles));
            return Outcome::Taken {
                rejected,
                trouble: (rejected > 0).then(|| answered(&partial.error_message, "; its log may say more")),
            };
        }
        let words = match header("Content-Type") {
            Some(PROTOBUF) => Status::decode(&*body).unwrap_or_default().message,
            _ => String::from_utf8_lossy(&body).into(),
        };
        let remedy = match head.status.as_u16() {
            429 | 502..=504 => {
                return Outcome::Later {
                    is_over_limit: head.status.as_u16() == 429,
                    asked: header("Retry-After").and_then(retry_after),
                    trouble: answered(&words, ""),
                };
            }
            300..=399 => "; give --otlp the address that it redirects to",
            401 | 403 => "; give its credentials with --otlp-header",
            404 => "; a collector needs a profiles pipeline, and --feature-gates=+service.profilesSupport",
            _ => "; check that it takes profiles of OTLP 1.10",
        };
        Outcome::Taken { rejected: profiles, trouble: Some(answered(&words, remedy)) }
    }

    fn unreachable(&self, error: &ureq::Error) -> Trouble {
        let cause = if let ureq::Error::Io(error) = error { error.to_string() } else { error.to_string() };
        let remedy = match cause.to_lowercase() {
            cause if cause.contains("invalid peer certificate") => {
                "give --otlp-ca its authority, and use a name that it has"
            }
            cause if cause.contains("certificate") => "give --otlp-cert and --otlp-key that it accepts",
            _ => "check that a collector takes OTLP over HTTP there, usually on port 4318",
        };
        Trouble {
            message: format!("cannot send profiles to {}: {cause}; {remedy}", self.endpoint),
            kind: cause,
        }
    }
}

/// Seconds, or a date.
fn retry_after(text: &str) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().map(Duration::from_secs).ok().or_else(until_date).map(|asked| asked.min(LONGEST_ASKED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_the_path_once_and_is_shown_without_secrets() {
        for (given, shown) in [
            ("http://c:4318", "http://c:4318"),
            ("https://me:secret@c/otlp/?key=secret", "https://c/otlp"),
            ("http://[::1]:1/v1development/profiles/", "http://[::1]:1"),
        ] {
            assert_eq!(given.parse::<Endpoint>().unwrap().to_string(), format!("{shown}{PATH}"));
        }
        assert!(
            ["c:4318", "grpc://c", "http://", "http://c:99999", ""]
                .iter()
                .all(|it| it.parse::<Endpoint>().is_err())
        );
    }

    #[test]
    fn a_collector_may_ask_for_seconds_or_for_a_date() {
        let asked =
            ["7", "Fri, 01 Jan 2100 00:00:00 GMT", "Sun, 06 Nov 1994 08:49:37 GMT", "soon"].map(retry_after);
        assert_eq!(asked, [Some(Duration::from_secs(7)), Some(LONGEST_ASKED), None, None]);
    }
}
