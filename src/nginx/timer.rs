//! Timers that belong to no request.

use std::cell::UnsafeCell;

use ngx::ffi::{self, ngx_event_t};
use tidegate_engine::time::Millis;

use super::guard::guard;
use super::{Log, function, lookup};
use crate::settings::Main;

/// Calls a function once, with the settings in force then. It never holds up a shutdown.
pub struct Timer(Box<UnsafeCell<ngx_event_t>>);

impl Timer {
    pub fn new<F: Fn(&Main) + Copy>(_call: F) -> Self {
        unsafe extern "C" fn fire<F: Fn(&Main) + Copy>(_: *mut ngx_event_t) {
            // SAFETY: `new` was given an `F`, and the current cycle outlasts this call.
            let (call, main) = unsafe { (function::<F>(), lookup::main_of(ffi::ngx_cycle)) };
            guard(|| main.map(|main| call(&main.settings)));
        }
        // SAFETY: nginx's own events start out zeroed too.
        let mut event: ngx_event_t = unsafe { std::mem::zeroed() };
        event.handler = Some(fire::<F>);
        event.set_cancelable(1);
        Self(Box::new(UnsafeCell::new(event)))
    }

    /// Sets the timer, unless it is set already.
    pub fn start(&self, after: Millis) {
        let event = self.0.get();
        // SAFETY: the event has a fixed address and leaves nginx's tree before it is freed.
        unsafe {
            if (*event).timer_set() == 0 {
                (*event).log = Log::main().0;
                ffi::ngx_add_timer(event, after as ffi::ngx_msec_t);
            }
        }
    }

    /// Sets the timer, whatever it was set to.
    pub fn restart(&self, after: Millis) {
        self.stop();
        self.start(after);
    }

    fn stop(&self) {
        let event = self.0.get();
        // SAFETY: an event whose timer is set is in the tree.
        unsafe {
            if (*event).timer_set() != 0 {
                ffi::ngx_del_timer(event);
            }
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.stop();
    }
}
