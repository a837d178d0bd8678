//! The rank, size and address that `torchrun`, `mpirun` and `srun` leave in the environment.

use std::{env, process};

use super::{hydra, net::digest};
use crate::{Error, Result};

/// This process's place in a job that a launcher started.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launcher {
    /// This process's rank.
    pub rank: usize,
    /// The number of ranks.
    pub size: usize,
    /// The rank among those on this host, which usually picks the GPU.
    pub local_rank: usize,
    /// The ranks on this host, or under Slurm on the first. All of them, if the launcher is silent.
    pub local_size: usize,
    /// Where rank 0 listens, if the launcher says enough.
    pub(super) address: Option<String>,
}

/// The variables of one launcher.
struct Dialect {
    rank: &'static str,
    size: &'static str,
    local_rank: &'static str,
    local_size: &'static str,
    /// Only what the launcher sets to one value in all the processes that it starts together.
    job: &'static [&'static str],
}

impl Dialect {
    /// As in `SLURM_JOB_ID="8" SLURM_STEP_ID="0"`. Empty for ranks that are started by hand.
    fn launch(&self, get: Lookup<'_>) -> String {
        assignments(self.job, get)
    }

    fn place(&self, get: Lookup<'_>) -> Option<(usize, usize)> {
        Some((get(self.rank)?.parse().ok()?, get(self.size)?.parse().ok()?))
    }
}

fn assignments(names: &[&str], get: Lookup<'_>) -> String {
    let each = names.iter().filter_map(|name| Some(format!("{name}={:?}", get(name)?)));
    each.collect::<Vec<_>>().join(" ")
}

/// Stands among the variables for what Hydra says in none.
const HYDRA: &str = "mpiexec's address";

fn variable(name: &str) -> Option<String> {
    if name == HYDRA { hydra::control_address(process::id()) } else { env::var(name).ok() }
}

fn trimmed(value: Option<String>) -> Option<String> {
    value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// What tells this process's job from others of the same user.
#[derive(Debug, Default)]
pub(super) struct Origin {
    /// The rank and the size that the launcher gave.
    pub place: Option<(usize, usize)>,
    /// See [`Dialect::launch`].
    pub launch: String,
    /// The scheduler's job, where `launch` does not tell jobs apart.
    pub allocation: String,
}

impl Origin {
    pub fn detect() -> Self {
        Self::from_variables(&variable)
    }

    pub fn from_variables(lookup: Lookup<'_>) -> Self {
        let get = |name: &str| trimmed(lookup(name));
        let place = DIALECTS.iter().find_map(|dialect| dialect.place(&get));
        // A script may copy `RANK` and `WORLD_SIZE` from the launcher that runs it.
        let size_of = |place: Option<(usize, usize)>| place.map(|(_, size)| size);
        let is_ours = |d: &&Dialect| place.is_some() && size_of(d.place(&get)) == size_of(place);
        let mut launches = DIALECTS.iter().filter(is_ours).map(|dialect| dialect.launch(&get));
        let mut launch = launches.find(|launch| !launch.is_empty()).unwrap_or_default();
        // Without `--rdzv-id`, torchrun calls every run `none`.
        let is_nameless = get("TORCHELASTIC_RUN_ID").is_some_and(|id| id == "none");
        if is_nameless {
            launch = assignments(&["TORCHELASTIC_RUN_ID", "MASTER_PORT"], &get);
        }
        let allocation = match is_nameless || launch.is_empty() {
            true => assignments(&["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"], &get),
            false => String::new(),
        };
        Self { place, launch, allocation }
    }
}

/// Inner launchers first: `srun` may start `mpirun`, and either may start `torchrun`.
const DIALECTS: &[Dialect] = &[
    Dialect {
        rank: "RANK",
        size: "WORLD_SIZE",
        local_rank: "LOCAL_RANK",
        local_size: "LOCAL_WORLD_SIZE",
        // Not the restart count, which each node keeps for itself.
        job: &["TORCHELASTIC_RUN_ID"],
    },
    Dialect {
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
        local_size: "OMPI_COMM_WORLD_LOCAL_SIZE",
        job: &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
    },
    Dialect {
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        local_rank: "MPI_LOCALRANKID",
        local_size: "MPI_LOCALNRANKS",
        job: &["SLURM_JOB_ID", "PMI_JOBID", HYDRA],
    },
    Dialect {
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        local_rank: "SLURM_LOCALID",
        local_size: "SLURM_STEP_TASKS_PER_NODE",
        job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Launcher {
    /// `None` if no launcher started this process.
    pub fn detect() -> Result<Option<Self>> {
        Self::from_variables(&variable)
    }

    pub(super) fn from_variables(lookup: Lookup<'_>) -> Result<Option<Self>> {
        let get = |name: &str| trimmed(lookup(name));
        let number = |name: &str| {
            let refusal = |v| Error::invalid(format_args!("{name} is {v:?}: expected a number"));
            get(name).map(|value| value.parse::<usize>().map_err(|_| refusal(value))).transpose()
        };
        let spoken = |dialect: &&Dialect| get(dialect.rank).and(get(dialect.size)).is_some();
        let Some(dialect) = DIALECTS.iter().find(spoken) else { return Ok(None) };
        let rank = number(dialect.rank)?.unwrap_or(0);
        let size = number(dialect.size)?.unwrap_or(1);
        if rank >= size {
            let Dialect { rank: rank_name, size: size_name, .. } = dialect;
            let message =
                format_args!("{rank_name} is {rank}: expected less than {size_name} ({size})");
            return Err(Error::invalid(message));
        }
        let local_rank = number(dialect.local_rank)?.or(number("SLURM_LOCALID")?).unwrap_or(0);
        let launch = dialect.launch(&get);
        let port = match number("MASTER_PORT")? {
            // torchrun's own store has that port.
            Some(port) if get("TORCHELASTIC_RUN_ID").is_some() => Some(port.saturating_add(1)),
            Some(port) => Some(port),
            // All such jobs would get one port, with nothing to tell them apart there.
            None if launch.is_empty() && size > 1 && dialect.job.contains(&HYDRA) => None,
            // Below the ports that the system hands out.
            None => Some(20_000 + (digest(&[launch.as_bytes()]) % 9_000) as usize),
        };
        // Slurm gives a list, such as `2(x3),1`, with a number for each host.
        let local_size =
            get(dialect.local_size).and_then(|list| list.split(['(', ',']).next()?.parse().ok());
        let one_host = size == 1 || local_size == Some(size);
        let host = if one_host { Some("localhost".into()) } else { first_host(&get) };
        let address =
            host.zip(port).map(|(host, port)| match host.contains(':') && !host.starts_with('[') {
                true => format!("[{host}]:{port}"),
                false => format!("{host}:{port}"),
            });
        Ok(Some(Self { rank, size, local_rank, local_size: local_size.unwrap_or(size), address }))
    }
}

/// Open MPI names only the host of `mpirun`, which by default also runs rank 0.
fn first_host(get: Lookup<'_>) -> Option<String> {
    let open_mpi_5 = || {
        let namespace = get("PMIX_NAMESPACE")?;
        let (_program, rest) = namespace.split_once('-')?;
        Some(rest.rsplit_once('-')?.0.to_owned())
    };
    let open_mpi_4 = || {
        let uri = get("OMPI_MCA_orte_hnp_uri")?;
        Some(uri.split_once("tcp://")?.1.split([',', ':']).next()?.to_owned())
    };
    let nodes = |name| get(name).map(|list| first_node(&list));
    let step = || nodes("SLURM_STEP_NODELIST").filter(|_| get("OMPI_COMM_WORLD_RANK").is_none());
    get("MASTER_ADDR")
        .or_else(step)
        .or_else(open_mpi_5)
        .or_else(open_mpi_4)
        .or_else(|| nodes("SLURM_JOB_NODELIST"))
}

/// The first name of a Slurm list: `gpu[03-05,9],big` gives `gpu03`.
fn first_node(list: &str) -> String {
    let (mut name, mut inside, mut skipping) = (String::new(), false, false);
    for c in list.chars() {
        match c {
            '[' | ']' => (inside, skipping) = (c == '[', false),
            ',' | '-' if inside => skipping = true,
            ',' => break,
            _ if !skipping => name.push(c),
            _ => {}
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bootstrap::fuzz::mutants;

    const TORCHRUN: &str = "RANK=3 WORLD_SIZE=4 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 \
        MASTER_ADDR=fd00::1 MASTER_PORT=29500 TORCHELASTIC_RUN_ID=none SLURM_PROCID=0 \
        SLURM_STEP_NUM_TASKS=2";
    const MPIRUN: &str = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 \
        OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=prterun-a-b-77@1";
    const SRUN: &str = "SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=1 SLURM_JOB_ID=8 \
        SLURM_STEP_TASKS_PER_NODE=2(x2) SLURM_STEP_NODELIST=gpu-[03-05,9],big";

    fn detect(variables: &str) -> Result<Option<Launcher>> {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        Launcher::from_variables(&|name| Some(pairs().find(|pair| pair.0 == name)?.1.into()))
    }

    #[test]
    fn each_launcher_gives_the_place_and_the_first_host() {
        for (variables, start) in
            [(TORCHRUN, "[fd00::1]:29501"), (MPIRUN, "a-b:2"), (SRUN, "gpu-03:2")]
        {
            let found = detect(variables).unwrap().unwrap();
            assert_eq!((found.rank, found.size, found.local_rank, found.local_size), (3, 4, 1, 2));
            assert!(found.address.as_ref().unwrap().starts_with(start), "{found:?}");
        }
        assert_eq!(detect("SLURM_PROCID=0 SLURM_NTASKS=4").unwrap(), None, "a batch script");
    }

    #[test]
    fn an_mpich_job_has_a_port_and_an_identity_of_its_own_or_no_address() {
        let of_job = |job: Option<&str>| {
            let lookup = |name: &str| match name {
                "PMI_RANK" => Some("1".into()),
                "PMI_SIZE" | "MPI_LOCALNRANKS" => Some("2".into()),
                _ => job.filter(|_| name == HYDRA).map(String::from),
            };
            let address = Launcher::from_variables(&lookup).unwrap().unwrap().address;
            (address, Origin::from_variables(&lookup).launch)
        };
        let (a, b) = (of_job(Some("box:7")), of_job(Some("box:8")));
        assert!(a.0.is_some() && a.0 != b.0 && a.1 != b.1, "{a:?} {b:?}");
        assert_eq!(of_job(None).0, None);
    }

    #[test]
    fn damaged_variables_give_a_valid_place_or_an_error_that_names_one() {
        mutants(&[TORCHRUN, MPIRUN, SRUN], |bytes| {
            let variables = String::from_utf8_lossy(bytes);
            match detect(&variables) {
                Ok(found) => assert!(found.is_none_or(|found| found.rank < found.size)),
                Err(error) => {
                    assert!(variables.contains(error.to_string().split(' ').next().unwrap()))
                }
            }
        });
    }
}
