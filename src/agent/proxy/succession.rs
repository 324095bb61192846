//! Handing open connections to the next build, so that an update fails no request.
//!
//! They wait in a Unix socket, which becomes that build's standard output. The log goes to standard error.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    net::TcpStream,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::{Command, Stdio},
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

/// A client's end, and the member's.
pub type Connection = [TcpStream; 2];

/// Linux takes 253 descriptors in one message.
const BATCH: usize = 126;
const SPACE: usize = rustix::cmsg_space!(ScmRights(2 * BATCH));
/// Reading closes what a build has not taken by then, as one that hangs. Clients would otherwise wait 40 s.
const DISCARD_LATER: &str = "exec 3<&0; (sleep 3; cat <&3) &";

/// Returns the socket that holds them.
pub fn pack(connections: &[Connection]) -> io::Result<OwnedFd> {
    let (sender, parcel) = UnixStream::pair()?;
    for batch in connections.chunks(BATCH) {
        let ends: Vec<_> = batch.iter().flatten().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&ends));
        sendmsg(&sender, &[IoSlice::new(&[0])], &mut rights, SendFlags::DONTWAIT)?;
    }
    Ok(parcel.into())
}

pub fn discard_later(parcel: &OwnedFd) -> io::Result<()> {
    Command::new("/bin/sh")
        .args(["-c", DISCARD_LATER])
        .stdin(parcel.try_clone()?)
        .stdout(Stdio::null())
        .status()
        .map(drop)
}

/// Anything but a parcel holds none.
pub fn unpack(parcel: BorrowedFd<'_>) -> Vec<Connection> {
    let mut ends = Vec::new();
    loop {
        let (mut space, before) = ([MaybeUninit::uninit(); SPACE], ends.len());
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        // Without all of a batch, a client could be paired with the wrong end.
        let received = recvmsg(parcel, &mut [IoSliceMut::new(&mut [0])], &mut rights, flags);
        if received.is_ok_and(|received| !received.flags.contains(rustix::net::ReturnFlags::CTRUNC)) {
            for message in rights.drain() {
                if let RecvAncillaryMessage::ScmRights(batch) = message {
                    ends.extend(batch.map(TcpStream::from));
                }
            }
        }
        if ends.len() == before {
            let mut ends = ends.into_iter();
            return std::iter::from_fn(|| Some([ends.next()?, ends.next()?])).collect();
        }
    }
}
