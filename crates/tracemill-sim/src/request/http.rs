//! Cuts a connection's bytes into HTTP requests.

use super::Refusal;
use super::body::Body;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
/// A prompt of two million tokens is about 10 MB.
pub(crate) const MAX_BODY_BYTES: usize = 64 << 20;

pub(crate) struct HttpRequest {
    pub method: String,
    /// Without the query.
    pub path: String,
    /// In their order, with lower-case names.
    pub headers: Vec<(String, String)>,
    /// HTTP/1.0, which has neither chunks nor lasting connections.
    pub legacy: bool,
    pub body_bytes: usize,
    pub body: Body,
}

impl HttpRequest {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| header.1.as_str())
    }

    fn header_is(&self, name: &str, value: &str) -> bool {
        self.header(name).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    pub(crate) fn keeps_alive(&self) -> bool {
        !self.legacy && !self.header_is("connection", "close")
    }
}

pub(crate) enum Progress {
    Partial,
    /// The client sends its body only after `100 Continue`.
    AwaitsContinue,
    Complete(HttpRequest),
}

pub(crate) struct Reader {
    skims: bool,
    head: Vec<u8>,
    /// The request whose body is arriving, and how many bytes of it are missing.
    open: Option<(HttpRequest, usize)>,
}

impl Reader {
    pub(crate) fn new(skims: bool) -> Self {
        Self { skims, head: Vec::new(), open: None }
    }

    pub(crate) fn is_between_requests(&self) -> bool {
        self.head.is_empty() && self.open.is_none()
    }

    /// Takes bytes up to the end of one request. After a refusal, the connection is of no further use.
    pub(crate) fn read(&mut self, bytes: &mut &[u8]) -> Result<Progress, Refusal> {
        let has_new_head = self.open.is_none();
        if has_new_head {
            self.read_head(bytes)?;
        }
        let Some((mut request, missing)) = self.open.take() else { return Ok(Progress::Partial) };
        let (body, rest) = bytes.split_at(missing.min(bytes.len()));
        *bytes = rest;
        request.body.push(body);
        if body.len() == missing {
            return Ok(Progress::Complete(request));
        }
        let awaits_continue = has_new_head && request.header_is("expect", "100-continue");
        self.open = Some((request, missing - body.len()));
        Ok(if awaits_continue { Progress::AwaitsContinue } else { Progress::Partial })
    }

    fn read_head(&mut self, bytes: &mut &[u8]) -> Result<(), Refusal> {
        let before = self.head.len();
        let fresh = &bytes[..bytes.len().min(MAX_HEAD_BYTES - before)];
        // A head nearly always comes in one piece, and is then read where it lies.
        if before > 0 {
            self.head.extend_from_slice(fresh);
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        match head.parse(if before > 0 { &self.head } else { fresh }) {
            Ok(httparse::Status::Complete(len)) => {
                let request = open(&head, self.skims)?;
                let missing = request.body_bytes;
                self.open = Some((request, missing));
                self.head = Vec::new();
                *bytes = &bytes[len - before..];
            }
            Ok(httparse::Status::Partial) if before + fresh.len() < MAX_HEAD_BYTES => {
                if before == 0 {
                    self.head.extend_from_slice(fresh);
                }
                *bytes = &[];
            }
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                let limits = format!("{MAX_HEADERS} headers and {} KiB", MAX_HEAD_BYTES >> 10);
                return Err(Refusal::new(431, format!("The request's head is over the limit of {limits}.")));
            }
            Err(error) => return Err(Refusal::new(400, format!("This is not plain HTTP/1.1: {error}."))),
        }
        Ok(())
    }
}

fn open(head: &httparse::Request, skims: bool) -> Result<HttpRequest, Refusal> {
    let headers = (head.headers.iter())
        .map(|header| (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into_owned()));
    let mut request = HttpRequest {
        method: head.method.unwrap_or_default().to_owned(),
        path: head.path.and_then(|target| target.split('?').next()).unwrap_or_default().to_owned(),
        headers: headers.collect(),
        legacy: head.version == Some(0),
        body_bytes: 0,
        body: Body::new(skims),
    };
    if request.header("transfer-encoding").is_some() {
        return Err(Refusal::new(411, "A chunked request is not supported; send Content-Length."));
    }
    let length = request.header("content-length").map_or(Ok(0), str::parse);
    request.body_bytes = length.map_err(|_| Refusal::new(400, "Content-Length is not a number."))?;
    if request.body_bytes > MAX_BODY_BYTES {
        return Err(Refusal::new(413, format!("The body is over the limit of {} MiB.", MAX_BODY_BYTES >> 20)));
    }
    Ok(request)
}
