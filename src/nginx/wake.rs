//! Ending waits early: a thread's for the event loop, and the event loop's for a request.

use std::cell::OnceCell;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use ngx::ffi::{self, ngx_cycle_t, ngx_event_t, ngx_http_request_t, ngx_int_t};

use super::code::OK;
use super::guard::guard;
use super::{Request, function, lookup};
use crate::settings::Main;

unsafe extern "C" {
    fn ngx_add_channel_event(
        cycle: *mut ngx_cycle_t,
        fd: ffi::ngx_fd_t,
        event: ngx_int_t,
        handler: unsafe extern "C" fn(*mut ngx_event_t),
    ) -> ngx_int_t;
}

/// `NGX_READ_EVENT`, as epoll has it. The other methods of Linux take it for a read too.
const READ_EVENT: ngx_int_t = (libc::EPOLLIN | libc::EPOLLRDHUP) as ngx_int_t;

thread_local! {
    /// The end that nginx watches stays open until the process exits.
    static BELL: OnceCell<(&'static UnixStream, Bell)> = const { OnceCell::new() };
}

/// Lets any thread have a function called on the event loop.
#[derive(Clone)]
pub struct Bell(Arc<UnixStream>);

impl Bell {
    /// This worker's one bell, which calls the function that it was first asked for with.
    pub fn get<F: Fn(&Main) + Copy>(_call: F) -> io::Result<Self> {
        unsafe extern "C" fn rung<F: Fn(&Main) + Copy>(_: *mut ngx_event_t) {
            // SAFETY: `get` was given an `F`, and the current cycle outlasts this call.
            let (call, main) = unsafe { (function::<F>(), lookup::main_of(ffi::ngx_cycle)) };
            guard(|| {
                let mut watched = BELL.with(|bell| Some(bell.get()?.0))?;
                let _ = watched.read(&mut [0; 1024]);
                main.map(|main| call(&main.settings))
            });
        }
        if let Some(bell) = BELL.with(|bell| bell.get().map(|pair| pair.1.clone())) {
            return Ok(bell);
        }
        let (watched, rope) = UnixStream::pair()?;
        watched.set_nonblocking(true)?;
        rope.set_nonblocking(true)?;
        // SAFETY: this is a worker, whose events are set up, and the socket is never closed.
        let added = unsafe {
            ngx_add_channel_event(ffi::ngx_cycle, watched.as_raw_fd(), READ_EVENT, rung::<F>)
        };
        if added != OK {
            return Err(io::Error::other("worker_connections are not enough"));
        }
        let pair = (&*Box::leak(Box::new(watched)), Self(Arc::new(rope)));
        Ok(BELL.with(|bell| bell.get_or_init(|| pair).1.clone()))
    }

    pub fn ring(&self) {
        // A full socket has been rung already.
        let _ = (&*self.0).write(&[0]);
    }
}

/// Ends a request's [`Wait`](super::Outcome::Wait), and does nothing once the request has gone.
pub struct Alarm(Weak<*mut ngx_http_request_t>);

impl Request<'_> {
    /// `None` when memory has run out.
    pub fn alarm(self) -> Option<Alarm> {
        Some(Alarm(Rc::downgrade(self.pool().hold(Rc::new(self.raw()))?)))
    }
}

impl Alarm {
    /// The request goes on after the current event, as if its time were up.
    pub fn go_off(&self) {
        let Some(request) = self.0.upgrade() else {
            return;
        };
        // SAFETY: only the request's pool owns the pointer, so the request and its connection live.
        unsafe {
            let event = (*(**request).connection).write;
            if (*event).delayed() != 0 && (*event).timer_set() != 0 {
                ffi::ngx_del_timer(event);
                (*event).set_timedout(1);
                ffi::ngx_post_event(event, &raw mut ffi::ngx_posted_events);
            }
        }
    }
}
