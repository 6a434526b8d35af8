//! How much memory Linux lets this process use.
//!
//! A container, a systemd unit and a Slurm job each limit a control group (cgroup). The limit of
//! every group above the process's own applies to it too.

use std::fs;
use std::path::{Path, PathBuf};

/// The two interfaces to cgroups, which one machine may have side by side.
#[derive(Clone, Copy)]
enum Version {
    V1,
    V2,
}

/// The memory and the swap space together. `root` has the folders `proc` and `sys`.
pub(super) fn limit(root: &Path) -> usize {
    let machine = read(&root.join("proc/meminfo"));
    let kilobytes = |name| field(&machine, name).map(|count| count.saturating_mul(1024));
    let [v1, v2] = [Version::V1, Version::V2].map(|version| version.groups(root));
    let least = |groups: &[PathBuf], file: &str| {
        let limits = groups.iter().filter_map(|group| read(&group.join(file)).trim().parse().ok());
        limits.min().unwrap_or(usize::MAX)
    };
    // Version 1 also reports the least limit of the groups above, which a container can't see.
    let statistics = v1.first().map(|own| read(&own.join("memory.stat"))).unwrap_or_default();
    let inherited = |name| field(&statistics, name).unwrap_or(usize::MAX);

    let memory = (kilobytes("MemTotal:").unwrap_or(usize::MAX))
        .min(least(&v2, "memory.max"))
        .min(least(&v1, "memory.limit_in_bytes"))
        .min(inherited("hierarchical_memory_limit"));
    let swap = kilobytes("SwapTotal:").unwrap_or(0).min(least(&v2, "memory.swap.max"));
    (memory.saturating_add(swap))
        .min(least(&v1, "memory.memsw.limit_in_bytes"))
        .min(inherited("hierarchical_memsw_limit"))
}

impl Version {
    /// The folder of the process's own group, and then of each visible group above it.
    fn groups(self, root: &Path) -> Vec<PathBuf> {
        let memberships = read(&root.join("proc/self/cgroup"));
        let own = memberships.lines().find_map(|line| self.membership(line));
        let own = own.unwrap_or(Path::new("/"));
        let mounts = read(&root.join("proc/self/mountinfo"));
        // A later mount hides an earlier one at the same place.
        let mut mounts = mounts.lines().rev().filter_map(|line| self.mount(line));
        let usual = || (PathBuf::from("/"), PathBuf::from(self.usual_mount_point()));
        let (top, point) = mounts.find(|(top, _)| own.starts_with(top)).unwrap_or_else(usual);
        let point = root.join(point.strip_prefix("/").unwrap_or(&point));
        // A group outside the process's cgroup namespace is named by `..`, and can't be read.
        let below = own.strip_prefix(top).ok().filter(|below| !below.starts_with(".."));
        below.into_iter().flat_map(Path::ancestors).map(|group| point.join(group)).collect()
    }

    /// The group in a line `id:controllers:group`, if that is this version's for memory.
    fn membership(self, line: &str) -> Option<&Path> {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let is_own = match self {
            Self::V1 => has_memory(controllers),
            Self::V2 => controllers.is_empty(),
        };
        is_own.then(|| Path::new(group))
    }

    /// The topmost group that a line of `mountinfo` mounts for this version, and where.
    fn mount(self, line: &str) -> Option<(PathBuf, PathBuf)> {
        let (mount, file_system) = line.split_once(" - ")?;
        let is_own = match (self, &*file_system.split(' ').collect::<Vec<_>>()) {
            (Self::V1, ["cgroup", _, options]) => has_memory(options),
            (Self::V2, ["cgroup2", ..]) => true,
            _ => false,
        };
        let mut paths = mount.split(' ').skip(3).map(unescape);
        paths.next().zip(paths.next()).filter(|_| is_own)
    }

    fn usual_mount_point(self) -> &'static str {
        match self {
            Self::V1 => "/sys/fs/cgroup/memory",
            Self::V2 => "/sys/fs/cgroup",
        }
    }
}

fn has_memory(controllers: &str) -> bool {
    controllers.split(',').any(|name| name == "memory")
}

/// `mountinfo` writes these four characters in octal.
fn unescape(path: &str) -> PathBuf {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    escapes.iter().fold(path.to_owned(), |path, (code, text)| path.replace(code, text)).into()
}

/// The number after `name`, in a table with an entry on each line.
fn field(table: &str, name: &str) -> Option<usize> {
    let entry = table.lines().find_map(|line| line.strip_prefix(name))?;
    entry.split_whitespace().next()?.parse().ok()
}

/// A file that is absent sets no limit.
fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNIFIED: &str = "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw\n";

    /// The limit on a machine with 1,024,000 bytes of memory and 10,240 of swap space.
    fn limit_with(membership: &str, mounts: &str, files: &[(&str, &str)]) -> usize {
        let root = tempfile::tempdir().unwrap();
        let machine = "MemTotal:   1000 kB\nMemFree:  5 kB\nSwapTotal:    10 kB\n";
        let process =
            [("meminfo", machine), ("self/cgroup", membership), ("self/mountinfo", mounts)];
        for (folder, files) in [("proc", &process[..]), ("sys/fs/cgroup", files)] {
            for (name, text) in files {
                let path = root.path().join(folder).join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
        }
        limit(root.path())
    }

    #[test]
    fn the_least_limit_from_the_own_group_upwards_holds() {
        let files = [
            ("jobs/memory.max", "5000\n"),
            ("jobs/a:1/memory.max", "3000\n"),
            ("jobs/a:1/memory.swap.max", "0\n"),
            ("jobs/b/memory.max", "max\n"),
            ("jobs/b/step/memory.max", "7000\n"),
            ("jobs/b/step/memory.swap.max", "100\n"),
        ];
        for (group, expected) in
            [("/jobs/a:1", 3000), ("/jobs/b/step", 5100), ("/jobs/b", 15_240), ("/", 1_034_240)]
        {
            for mounts in [UNIFIED, ""] {
                assert_eq!(limit_with(&format!("0::{group}\n"), mounts, &files), expected);
            }
        }
    }

    #[test]
    fn a_container_sees_its_group_at_the_top() {
        let files = [("memory.max", "4000"), ("unit/memory.max", "2000")];
        assert_eq!(limit_with("0::/\n", UNIFIED, &files), 14_240);
        assert_eq!(limit_with("0::/../other\n", UNIFIED, &files), 1_034_240);
        let mounts = "9 8 0:30 /pods/a\\040b /sys/fs/cgroup ro - cgroup2 cgroup2 rw\n";
        assert_eq!(limit_with("0::/pods/a b/unit\n", mounts, &files), 12_240);
    }

    #[test]
    fn version_one_is_found_wherever_it_is_mounted() {
        let membership = "5:cpuset:/other\n4:cpu,memory:/slurm/job\n0::/\n";
        let mounts = "7 1 0:1 / /sys/fs/cgroup/both rw - cgroup cgroup rw,cpu,memory\n\
                      8 1 0:2 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n";
        let mut files = vec![
            ("both/slurm/memory.limit_in_bytes", "6000\n"),
            ("both/slurm/job/memory.limit_in_bytes", "9223372036854771712\n"),
        ];
        assert_eq!(limit_with(membership, mounts, &files), 16_240);
        files.push(("both/slurm/job/memory.stat", "cache 1\nhierarchical_memory_limit 1000\n"));
        assert_eq!(limit_with(membership, mounts, &files), 11_240);
        files.push(("both/slurm/memory.memsw.limit_in_bytes", "6500\n"));
        assert_eq!(limit_with(membership, mounts, &files), 6500);
    }
}
