//! A process's connections to one keeper. Each call takes one to itself, so a call that waits holds up no other.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use super::exchange::Exchange;
use crate::ipc::patience::{GRACE, Silence};
use crate::ipc::{
    Connection, Exporter, Hello, OLDEST_VERSION, RESTART_ADVICE, Reply, Request, SpaceAddress, Tag, VERSION,
    Welcome, connect_or_start, is_hang_up,
};
use crate::keeper::start_keeper;
use crate::model::{
    BlockId, Error, GpuId, Key, Origin, Quoted, Reference, Result, Serial, Status, Ticket, bail, error,
};
use crate::os::sync::lock;
use crate::os::{self, Endpoint, Handle, random_id};
use crate::transfer::Supplier;

const MAX_IDLE_CONNECTIONS: usize = 8;

pub struct KeeperClient {
    pub space: SpaceAddress,
    pub origin: Origin,
    /// The newest protocol that both ends speak.
    version: u32,
    hello: Hello,
    pub(super) idle: Mutex<Vec<Connection>>,
    /// An `AwaitChange`, and the count of requests once it was sent. A call that finds no idle connection takes its.
    pub(super) watch: Mutex<Option<(Exchange, u64)>>,
    pub(super) request_count: AtomicU64,
    /// They stay open: if the fault was this process's own, the keeper must not end its holds.
    failed: Mutex<Vec<Connection>>,
    is_lost: AtomicBool,
    pub(super) backlog: Mutex<Backlog>,
}

/// What a silent keeper, or a lack of connections, has left undone.
#[derive(Default)]
pub(super) struct Backlog {
    /// Their callers have given up, so what they grant must be undone.
    pub abandoned: Vec<Exchange>,
    /// They give something back, and could not be sent.
    pub deferred: Vec<Request>,
    /// Slots that replies to those have freed.
    pub freed: Vec<Tag>,
    /// Whether a thread has taken them out to work on them.
    pub is_taken: bool,
}

impl KeeperClient {
    /// Starts the keeper if there is none, unless the space is temporary.
    pub fn connect(space: &SpaceAddress) -> Result<Self> {
        Self::connect_or(space, || if space.is_temporary() { Err(ended(space)) } else { start_keeper(space) })
    }

    /// Starts the keeper of a new temporary space, which ends when this client is dropped or its process dies.
    pub fn start_temporary(space: &SpaceAddress) -> Result<Self> {
        let maker = Self::connect_or(space, || start_keeper(space))?;
        maker.ask(&Request::EndWithSender).map(|_| maker)
    }

    fn connect_or(space: &SpaceAddress, start: impl FnMut() -> Result<()>) -> Result<Self> {
        let exporter = Exporter { pid: std::process::id(), program: os::program_name() };
        let hello = Hello { versions: (OLDEST_VERSION, VERSION), member: random_id()?, exporter };
        let (connection, Welcome { version, origin }) = open_connection(space, &hello, start)?;
        Ok(Self {
            space: space.clone(),
            origin,
            version,
            hello,
            idle: Mutex::new(vec![connection]),
            watch: Mutex::default(),
            request_count: 0.into(),
            failed: Mutex::default(),
            is_lost: false.into(),
            backlog: Mutex::default(),
        })
    }

    /// Whether the keeper knows the requests of protocol 2.
    pub fn speaks_2(&self) -> bool {
        self.version >= 2
    }

    /// Whether the keeper is known to have died. It does not wait.
    pub fn is_lost(&self) -> bool {
        let is_closed = |connection: &mut Connection| connection.channel().is_closed();
        let idle_is_closed = lock(&self.idle).last_mut().map(is_closed);
        let watch_is_closed =
            || lock(&self.watch).as_mut().map(|(watch, _)| is_closed(&mut watch.connection));
        if idle_is_closed.or_else(watch_is_closed) == Some(true) {
            self.is_lost.store(true, Ordering::Relaxed);
        }
        self.is_lost.load(Ordering::Relaxed)
    }

    /// A ticket's serial, if it comes from this keeper.
    pub fn serial_of(&self, ticket: &Ticket) -> Result<Serial> {
        ticket.serial_in(self.origin, &self.space.name)
    }

    pub fn reference(&self, key: &Key) -> Result<Reference> {
        match key {
            Key::Ticket(ticket) => self.serial_of(ticket).map(Reference::Serial),
            Key::Name(name) => Ok(Reference::Name(name.clone())),
        }
    }

    pub fn ask(&self, request: &Request) -> Result<Reply> {
        self.ask_with_handles(request, None).map(|(reply, _)| reply)
    }

    pub fn ask_with_handles(
        &self,
        request: &Request,
        handle: Option<Handle>,
    ) -> Result<(Reply, Vec<Handle>)> {
        self.complete(self.start(request, handle)?)
    }

    /// Sends a request, and does not wait for its reply. It follows all that earlier calls left undone.
    pub fn start(&self, request: &Request, handle: Option<Handle>) -> Result<Exchange> {
        check_version(request, self.version, &self.space.name)?;
        self.await_backlog()?;
        Ok(self.send(self.take_connection()?, request, handle))
    }

    pub(super) fn send(&self, connection: Connection, request: &Request, handle: Option<Handle>) -> Exchange {
        self.request_count.fetch_add(1, Ordering::Relaxed);
        Exchange::start(connection, request, handle)
    }

    /// Waits for the reply, for as long as the caller's patience lasts.
    pub fn complete(&self, mut exchange: Exchange) -> Result<(Reply, Vec<Handle>)> {
        match exchange.outlast() {
            Ok(()) => self.conclude(exchange),
            Err(given_up) => {
                self.abandon(exchange);
                Err(given_up)
            }
        }
    }

    /// Gives `Cancelled`, or the reply if that came first. It needs protocol 2.
    pub fn cancel(&self, mut exchange: Exchange) -> Result<Reply> {
        self.request_count.fetch_add(1, Ordering::Relaxed);
        exchange.cancel();
        self.complete(exchange).map(|(reply, _)| reply)
    }

    /// Whatever the request grants is undone when its reply comes.
    pub fn abandon(&self, mut exchange: Exchange) {
        if self.speaks_2() {
            exchange.cancel();
        }
        lock(&self.backlog).abandoned.push(exchange);
    }

    /// For an exchange that has ended.
    pub fn conclude(&self, exchange: Exchange) -> Result<(Reply, Vec<Handle>)> {
        match exchange.into_outcome() {
            (mut connection, Ok(reply)) => {
                let handles = connection.take_handles();
                self.make_idle(connection);
                reply.map(|reply| (reply, handles))
            }
            (connection, Err(cause)) => Err(self.fail(connection, cause)),
        }
    }

    /// Fails once any thread has found the keeper lost.
    pub fn check_alive(&self) -> Result<()> {
        if self.is_lost.load(Ordering::Relaxed) { Err(self.lose("it died")) } else { Ok(()) }
    }

    pub(super) fn take_connection(&self) -> Result<Connection> {
        self.check_alive()?;
        if let Some(connection) = lock(&self.idle).pop() {
            return Ok(connection);
        }
        let watch = lock(&self.watch).take();
        watch.map(|(exchange, _)| self.cancel(exchange)).transpose()?;
        if let Some(connection) = lock(&self.idle).pop() {
            return Ok(connection);
        }
        match open_connection(&self.space, &self.hello, || Err(self.lose("it no longer listens")))? {
            (connection, welcome) if welcome.origin == self.origin => Ok(connection),
            _ => Err(self.lose("another has taken its place")),
        }
    }

    fn make_idle(&self, connection: Connection) {
        let mut idle = lock(&self.idle);
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
    }

    fn fail(&self, connection: Connection, cause: io::Error) -> Error {
        lock(&self.failed).push(connection);
        self.lose(cause)
    }

    fn lose(&self, cause: impl std::fmt::Display) -> Error {
        self.is_lost.store(true, Ordering::Relaxed);
        if self.space.is_temporary() {
            return ended(&self.space);
        }
        let space = Quoted(&self.space.name);
        error!(
            KeeperLost,
            "the keeper of space {space} was lost ({cause}). Export its arrays again, from new buffers"
        )
    }
}

fn ended(space: &SpaceAddress) -> Error {
    let space = Quoted(&space.name);
    error!(KeeperLost, "the temporary space {space} has ended, as it does when its maker closes it or dies")
}

/// A keeper of protocol 1 would hang up on a request that it doesn't know.
fn check_version(request: &Request, keepers: u32, space: &str) -> Result<()> {
    if request.version() > keepers {
        let space = Quoted(space);
        bail!(
            VersionMismatch,
            "the keeper of space {space} is from an older gpuferry, which can't do this. {RESTART_ADVICE}"
        );
    }
    Ok(())
}

fn open_connection(
    space: &SpaceAddress,
    hello: &Hello,
    mut start: impl FnMut() -> Result<()>,
) -> Result<(Connection, Welcome)> {
    let greet = |mut connection: Connection| {
        connection.send(hello, Vec::new(), Duration::MAX)?;
        let welcome = Silence::default()
            .outlast(|slice| connection.receive_within::<Result<Welcome>>(slice).transpose());
        let within = |refusal: Error| refusal.within(format_args!("space {}", Quoted(&space.name)));
        welcome.map_or_else(
            |given_up| Ok(Err(given_up)),
            |it| Ok(it?.map_err(within).map(|welcome| (connection, welcome))),
        )
    };
    let name = Quoted(&space.name);
    // It times out while the keeper has too many connections that it has not yet accepted.
    let reached =
        Silence::default().outlast(|_| match connect_or_start(&space.keeper(), GRACE, &mut start, greet) {
            Ok(Err(cause)) if cause.kind() == io::ErrorKind::TimedOut => None,
            reached => Some(reached),
        });
    match reached?? {
        Ok(Ok((mut connection, welcome))) if welcome.version >= Request::KeepAwake.version() => {
            connection.keep_awake_with(&Request::KeepAwake);
            Ok((connection, welcome))
        }
        Ok(joined) => joined,
        Err(cause) if is_hang_up(&cause) => {
            bail!(KeeperLost, "the keeper of space {name} can't be reached: {cause}")
        }
        Err(cause) => Err(os::failure(format_args!("connect to the keeper of space {name}"), cause)),
    }
}

impl Reply {
    /// For a reply that the request can't have.
    pub fn unexpected(self) -> Error {
        Error::new(Status::InternalError, "the keeper's reply does not fit the request")
    }
}

impl Supplier for KeeperClient {
    fn handles(&self, blocks: &[BlockId]) -> Result<Vec<Handle>> {
        os::reserve_standard_streams();
        let (_, handles) = self.ask_with_handles(&Request::Handles(blocks.to_vec()), None)?;
        if handles.len() != blocks.len() {
            bail!(
                Limit,
                "this process has too many open files to receive a block. Close some, or raise `ulimit -n`"
            );
        }
        Ok(handles)
    }

    fn stager_endpoint(&self, gpu: GpuId) -> Endpoint {
        self.space.stager(gpu)
    }

    fn start_stager(&self, gpu: GpuId) -> Result<()> {
        self.ask(&Request::StartStager(gpu)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_keeper_is_never_sent_a_new_request() {
        let refusal = check_version(&Request::AwaitChange, 1, "lab").unwrap_err();
        assert!(
            refusal.status == Status::VersionMismatch && refusal.message.contains("restart"),
            "{refusal}"
        );
        assert_eq!(
            check_version(&Request::AwaitChange, 2, "lab").and(check_version(&Request::Census, 1, "lab")),
            Ok(())
        );
    }
}
