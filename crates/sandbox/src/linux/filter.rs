//! The seccomp filter: which system calls go to the supervisor, and which fail outright.

use libc::{c_long, sock_filter};

#[cfg(target_arch = "x86_64")]
const ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCH: u32 = 0xc000_00b7;

pub(super) const SYS_FCHMODAT2: c_long = 452;
/// From `setxattrat` on. Later calls may change files in ways that Creel does not know, and x32's lie above too.
const FIRST_UNKNOWN: u32 = 463;
/// The `prctl` option by which a stand-in asks for its line to the supervisor. No kernel knows it.
pub(super) const ASK_SUPERVISOR: u32 = u32::from_be_bytes(*b"CREL");

const F_SETOWN_EX: u32 = 15;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;
const SET_FILE_FLAGS: u32 = 0x4008_6602;
const SET_FILE_ATTRIBUTES: u32 = 0x401c_5820;
const ENABLE_VERITY: u32 = 0x4080_6685;
const SET_ENCRYPTION: u32 = 0x800c_6613;

#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub(super) is_filtered: bool,
    pub(super) has_grants: bool,
}

impl Scope {
    pub(super) const WIDEST: Self = Self { is_filtered: true, has_grants: true };
}

#[derive(Clone)]
enum Action {
    Allow,
    Notify,
    /// With 0, the call does nothing and succeeds.
    Fail(i32),
    /// By the low half of an argument, which is all that the kernel reads of those that are tested here.
    By {
        argument: u32,
        cases: Vec<(Test, Action)>,
        otherwise: Box<Action>,
    },
}

#[derive(Clone, Copy)]
enum Test {
    Is(u32),
    HasAny(u32),
}

pub(super) fn program(scope: Scope) -> Vec<sock_filter> {
    let mut calls: Vec<(u32, Action)> =
        table(scope).into_iter().map(|(number, action)| (number as u32, action)).collect();
    calls.sort_by_key(|(number, _)| *number);
    let unknown = Action::Fail(libc::ENOSYS).code();
    let mut code = vec![load(4), jump(libc::BPF_JEQ, ARCH, 1, 0)];
    code.extend(&unknown);
    code.extend([load(0), jump(libc::BPF_JGE, FIRST_UNKNOWN, 0, 1)]);
    code.extend(unknown);
    code.extend(search(&calls));
    code
}

fn table(Scope { is_filtered, has_grants }: Scope) -> Vec<(c_long, Action)> {
    use Action::{Allow, Fail, Notify};
    use libc::*;
    let by = |argument, cases: &[(Test, Action)], otherwise| Action::By {
        argument,
        cases: cases.to_vec(),
        otherwise: Box::new(otherwise),
    };
    let among = |argument, values: &[u32], action: Action, otherwise| {
        by(
            argument,
            &values.iter().map(|value| (Test::Is(*value), action.clone())).collect::<Vec<_>>(),
            otherwise,
        )
    };
    // `O_TMPFILE` is `O_DIRECTORY` with a way of writing.
    let open = |flags| {
        let writes = (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) as u32;
        let cases = [(O_PATH as u32, Allow), (writes, Notify), (O_DIRECTORY as u32, Allow)];
        by(flags, &cases.map(|(bits, action)| (Test::HasAny(bits), action)), Notify)
    };
    // These harm no process, and Go sends `SIGURG` to itself all the time.
    let signal = |argument| among(argument, &[0, SIGURG as u32, SIGWINCH as u32], Allow, Notify);
    let send = |flags| by(flags, &[(Test::HasAny(MSG_FASTOPEN as u32), Fail(EOPNOTSUPP))], Allow);
    let ioctls = [
        TIOCSTI as u32,
        TIOCLINUX as u32,
        // It opens a terminal past the supervisor. Libraries then do so by its name.
        TIOCGPTPEER as u32,
        FIOSETOWN,
        SIOCSPGRP,
        SET_FILE_FLAGS,
        SET_FILE_ATTRIBUTES,
        ENABLE_VERITY,
        SET_ENCRYPTION,
    ];
    // The supervisor could not read the paths of a process that has made itself undumpable.
    let prctls = [(Test::Is(PR_SET_DUMPABLE as u32), Fail(0)), (Test::Is(ASK_SUPERVISOR), Notify)];

    let mut calls = vec![
        (SYS_openat, open(2)),
        (SYS_kill, signal(1)),
        (SYS_tkill, signal(1)),
        (SYS_tgkill, signal(2)),
        (SYS_rt_sigqueueinfo, signal(1)),
        (SYS_rt_tgsigqueueinfo, signal(2)),
        (SYS_pidfd_send_signal, signal(1)),
        (SYS_prlimit64, among(0, &[0], Allow, Notify)),
        (
            SYS_fcntl,
            by(1, &[(Test::Is(F_SETOWN as u32), Notify), (Test::Is(F_SETOWN_EX), Fail(EPERM))], Allow),
        ),
        (SYS_ioctl, among(1, &ioctls, Fail(EPERM), Allow)),
        (SYS_prctl, by(0, &prctls, Allow)),
        (SYS_seccomp, by(1, &[(Test::HasAny(SECCOMP_FILTER_FLAG_NEW_LISTENER as u32), Fail(EBUSY))], Allow)),
        (SYS_sendto, send(3)),
        (SYS_sendmsg, send(2)),
        (SYS_sendmmsg, send(3)),
    ];
    let mut add = |numbers: &[c_long], action: Action| {
        calls.extend(numbers.iter().map(|number| (*number, action.clone())))
    };
    add(
        &[SYS_mkdirat, SYS_mknodat, SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_linkat, SYS_symlinkat],
        Notify,
    );
    add(
        &[SYS_fchmod, SYS_fchmodat, SYS_FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_truncate],
        Notify,
    );
    add(
        &[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr],
        Notify,
    );
    add(&[SYS_openat2, SYS_connect, SYS_bind], Notify);
    #[cfg(target_arch = "x86_64")]
    {
        add(&[SYS_open], open(1));
        add(
            &[SYS_creat, SYS_mkdir, SYS_mknod, SYS_unlink, SYS_rmdir, SYS_rename, SYS_link, SYS_symlink],
            Notify,
        );
        add(&[SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat], Notify);
    }
    // It works around the filter. Libraries fall back from it as on an older kernel.
    add(&[SYS_io_uring_setup], Fail(ENOSYS));
    // A mount could give a file a second path, and the kernel's keyrings hold credentials.
    add(
        &[
            SYS_mount,
            SYS_pivot_root,
            SYS_open_tree,
            SYS_move_mount,
            SYS_fsopen,
            SYS_fspick,
            SYS_mount_setattr,
        ],
        Fail(EPERM),
    );
    add(&[SYS_open_by_handle_at, SYS_keyctl, SYS_add_key, SYS_request_key], Fail(EPERM));
    add(&[SYS_execve, SYS_execveat], Notify);
    if has_grants {
        add(&[SYS_ptrace], among(0, &[PTRACE_ATTACH as _, PTRACE_SEIZE as _], Notify, Allow));
        add(&[SYS_process_vm_writev], Notify);
        add(&[SYS_pidfd_getfd], Fail(EPERM));
    }
    if is_filtered {
        add(&[SYS_socket], among(0, &[AF_UNIX as u32, AF_NETLINK as u32], Allow, Notify));
        add(&[SYS_listen], Notify);
    }
    calls
}

/// A binary search, since the kernel runs the filter for every call number when it installs it.
fn search(calls: &[(u32, Action)]) -> Vec<sock_filter> {
    if calls.len() <= 4 {
        let each = calls.iter().map(|(number, action)| (Test::Is(*number), action.clone()));
        return choose(&each.collect::<Vec<_>>(), &Action::Allow);
    }
    let (low, high) = calls.split_at(calls.len() / 2);
    let low = search(low);
    [vec![jump(libc::BPF_JGE, high[0].0, low.len(), 0)], low, search(high)].concat()
}

fn choose(cases: &[(Test, Action)], otherwise: &Action) -> Vec<sock_filter> {
    let case = |(test, action): &(Test, Action)| {
        let then = action.code();
        let (operation, value) = match test {
            Test::Is(value) => (libc::BPF_JEQ, *value),
            Test::HasAny(bits) => (libc::BPF_JSET, *bits),
        };
        [vec![jump(operation, value, 0, then.len())], then].concat()
    };
    cases.iter().flat_map(case).chain(otherwise.code()).collect()
}

impl Action {
    fn code(&self) -> Vec<sock_filter> {
        let end = |k| vec![sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k }];
        match self {
            Self::Allow => end(libc::SECCOMP_RET_ALLOW),
            Self::Notify => end(libc::SECCOMP_RET_USER_NOTIF),
            Self::Fail(errno) => end(libc::SECCOMP_RET_ERRNO | *errno as u32),
            Self::By { argument, cases, otherwise } => {
                [vec![load(16 + 8 * argument)], choose(cases, otherwise)].concat()
            }
        }
    }
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(operation: u32, k: u32, if_true: usize, if_false: usize) -> sock_filter {
    // The table is fixed, and a test builds its largest form.
    let distance = |distance| u8::try_from(distance).expect("a jump of at most 255 instructions");
    sock_filter {
        code: (libc::BPF_JMP | operation | libc::BPF_K) as u16,
        jt: distance(if_true),
        jf: distance(if_false),
        k,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(code: &[sock_filter], arch: u32, number: c_long, arguments: [u32; 4]) -> u32 {
        let (mut at, mut value) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = code[at];
            at += 1;
            let holds = match u32::from(code) {
                0x06 => return k,
                0x20 => {
                    value = [
                        number as u32,
                        arch,
                        0,
                        0,
                        arguments[0],
                        0,
                        arguments[1],
                        0,
                        arguments[2],
                        0,
                        arguments[3],
                    ][k as usize / 4];
                    continue;
                }
                0x15 => value == k,
                0x35 => value >= k,
                _ => value & k != 0,
            };
            at += usize::from(if holds { jt } else { jf });
        }
    }

    #[test]
    fn the_program_does_what_its_table_says() {
        let scope = Scope::WIDEST;
        let (code, table) = (program(scope), table(scope));
        let unknown = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
        for number in 0..c_long::from(FIRST_UNKNOWN) {
            let action = table
                .iter()
                .find(|(listed, _)| *listed == number)
                .map_or(Action::Allow, |(_, action)| action.clone());
            for value in
                [0, 1, 2, 8, 15, 23, libc::O_DIRECTORY as u32, libc::MSG_FASTOPEN as u32, ASK_SUPERVISOR]
            {
                assert_eq!(
                    run(&code, ARCH, number, [value; 4]),
                    run(&action.code(), ARCH, number, [value; 4]),
                    "{number}"
                );
            }
            assert_eq!(run(&code, 0x4000_0003, number, [0; 4]), unknown);
            assert_eq!(run(&code, ARCH, number | 0x4000_0000, [0; 4]), unknown);
        }
        let open = |flags: i32| run(&code, ARCH, libc::SYS_openat, [0, 0, flags as u32, 0]);
        assert_eq!(open(libc::O_TMPFILE | libc::O_RDWR), libc::SECCOMP_RET_USER_NOTIF);
        assert_eq!(open(libc::O_DIRECTORY), libc::SECCOMP_RET_ALLOW);
    }
}
