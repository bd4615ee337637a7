//! Whose a process or a pipe is, and the descriptor that keeps everybody else from the objects we make.
//!
//! Pipes refuse remote clients and admit only the user who made them. Both ends check the other's user, and a
//! keeper can't impersonate its clients.

use std::hash::Hasher;
use std::io::{self, ErrorKind};
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;

use once_cell::race::OnceBox;
use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidA, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    GetKernelObjectSecurity, GetSecurityDescriptorOwner, GetTokenInformation, OWNER_SECURITY_INFORMATION,
    PSID, SECURITY_ATTRIBUTES, SID_AND_ATTRIBUTES, TOKEN_INFORMATION_CLASS, TOKEN_QUERY, TokenIntegrityLevel,
    TokenUser,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::win32::{Handle, check, own, wide};

/// Aligned room for a small structure and a SID, which has at most 68 bytes.
type SidRoom = [u64; 32];

pub struct Identity {
    /// A SID, as text.
    user: String,
    /// Higher for a process that runs as administrator.
    pub integrity: u32,
}

impl Identity {
    pub fn own() -> io::Result<&'static Self> {
        static OWN: OnceBox<Identity> = OnceBox::new();
        // SAFETY: it has no arguments, and gives a constant.
        OWN.get_or_try_init(|| Self::read(unsafe { GetCurrentProcess() }).map(Box::new))
    }

    /// Fails with `PermissionDenied` if the process is another user's.
    pub fn of_same_user(process: &Handle) -> io::Result<Self> {
        let identity = Self::read(process.as_raw_handle())?;
        check_user(&identity.user).map(|()| identity)
    }

    fn read(process: HANDLE) -> io::Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the output is writable, and receives a new handle.
        let token =
            unsafe { check(OpenProcessToken(process, TOKEN_QUERY, &mut raw)).and_then(|()| own(raw)) }?;
        let label = token_sid(&token, TokenIntegrityLevel)?;
        let integrity = label.strip_prefix("S-1-16-").and_then(|level| level.parse().ok());
        Ok(Self { user: token_sid(&token, TokenUser)?, integrity: integrity.ok_or(ErrorKind::InvalidData)? })
    }
}

/// The same whether or not the process is elevated. Without an identity, nothing connects anyway.
pub fn user_identity() -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(Identity::own().map_or("", |own| &own.user).as_bytes());
    hasher.finish()
}

/// Attributes for an object that is not inherited, and that the user owns and alone may open. The default
/// would let everybody read a pipe, and would give an elevated process's objects to the administrators.
pub fn user_only() -> io::Result<SECURITY_ATTRIBUTES> {
    static DESCRIPTOR: OnceBox<usize> = OnceBox::new();
    let descriptor = DESCRIPTOR.get_or_try_init(|| {
        let user = &Identity::own()?.user;
        let (text, mut descriptor) = (wide(format!("O:{user}D:P(A;;GA;;;{user})")), null_mut());
        // SAFETY: the text ends in NUL, and the output is writable. The descriptor is never freed.
        check(unsafe {
            let (text, revision) = (text.as_ptr(), SDDL_REVISION_1);
            ConvertStringSecurityDescriptorToSecurityDescriptorW(text, revision, &mut descriptor, null_mut())
        })
        .map(|()| Box::new(descriptor as usize))
    })?;
    Ok(SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: *descriptor as _,
        bInheritHandle: 0,
    })
}

/// Fails with `PermissionDenied` unless the user owns `object`, which no other user can arrange.
pub fn check_owner(object: &Handle) -> io::Result<()> {
    let mut room: SidRoom = [0; _];
    let (size_bytes, descriptor) = (size_of_val(&room) as u32, room.as_mut_ptr().cast());
    let (mut needed, mut owner, mut is_default) = (0, null_mut(), 0);
    // SAFETY: `descriptor` has `size_bytes`. The owner is NULL or lies within it.
    let owner = unsafe {
        let (object, part) = (object.as_raw_handle(), OWNER_SECURITY_INFORMATION);
        check(GetKernelObjectSecurity(object, part, descriptor, size_bytes, &mut needed))?;
        check(GetSecurityDescriptorOwner(descriptor, &mut owner, &mut is_default))?;
        if owner.is_null() { "nobody".into() } else { sid_text(owner)? }
    };
    check_user(&owner)
}

fn check_user(user: &str) -> io::Result<()> {
    if user != Identity::own()?.user {
        let message = format!("the other end belongs to another user ({user})");
        return Err(io::Error::new(ErrorKind::PermissionDenied, message));
    }
    Ok(())
}

/// For a `class` whose answer is one `SID_AND_ATTRIBUTES`.
fn token_sid(token: &Handle, class: TOKEN_INFORMATION_CLASS) -> io::Result<String> {
    let (mut room, mut needed): (SidRoom, _) = ([0; _], 0);
    let (size_bytes, answer) = (size_of_val(&room) as u32, room.as_mut_ptr().cast::<SID_AND_ATTRIBUTES>());
    // SAFETY: `answer` has `size_bytes`, and its SID lies within them.
    unsafe {
        check(GetTokenInformation(token.as_raw_handle(), class, answer.cast(), size_bytes, &mut needed))?;
        sid_text((*answer).Sid)
    }
}

/// # Safety
/// `sid` points to a SID.
unsafe fn sid_text(sid: PSID) -> io::Result<String> {
    let mut raw = null_mut();
    // SAFETY: on success, `raw` is a C string that is ours to free.
    unsafe {
        check(ConvertSidToStringSidA(sid, &mut raw))?;
        let text = std::ffi::CStr::from_ptr(raw.cast()).to_string_lossy().into_owned();
        LocalFree(raw.cast());
        Ok(text)
    }
}
