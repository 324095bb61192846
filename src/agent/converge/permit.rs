//! Which data the member may start on.

use std::path::Path;

use super::Converger;
use crate::{
    agent::{Error, data_dir, halt, seed::Work, unit},
    domain::DATA_DIR,
    protocol::{Data, Permit, Process},
};

impl Converger {
    /// Whether the data on disk is this permit's. An agent that has forgotten goes by `spent`.
    pub(super) fn honours(&self, permit: &Permit) -> bool {
        self.progress.permit.map_or(permit.spent, |id| id == permit.id)
    }

    /// Tells what a stopped member holds, and changes none of it.
    pub(super) async fn survey(&mut self, permit: Option<&Permit>) -> Result<(), Error> {
        if self.agent.identity.config.data_disk && !data_dir::is_mounted()? {
            self.host.data = Data::Unmounted;
            self.host.problem = Some(Error::Unmounted.to_string());
        } else if permit.is_none_or(|permit| !self.honours(permit)) {
            self.host.data = Data::Unborn;
        } else if data_dir::has_log()? {
            (self.permit_is_live, self.host.data) = (false, Data::Present);
            if self.log_end.is_none() {
                self.log_end = Some(halt::log_end().await.map_err(|error| error.to_string()));
            }
            self.host.log_end = self.log_end.clone().and_then(Result::ok);
            self.host.problem = self.log_end.clone().and_then(Result::err);
        } else {
            self.host.data = if self.permit_is_live { Data::Unborn } else { Data::Lost };
        }
        Ok(())
    }

    /// Puts a restoring permit's seed in place. Without the seed, old data stays where it is.
    pub(super) async fn plant(&mut self, permit: &Permit, process: &Process) -> Result<bool, Error> {
        let work = Work::of(permit.id);
        if !self.honours(permit) {
            self.permit_is_live = false;
            data_dir::revoke()?;
            self.halt(process).await?;
            let account = self.agent.identity.account;
            if !work.plant(&Path::new(DATA_DIR).join("member"), || data_dir::set_aside(account))? {
                return Ok(false);
            }
            data_dir::set_first_start_flags(unit::without_initial_check(process))?;
            self.remember(|progress| (progress.permit, progress.process) = (Some(permit.id), None))?;
        }
        work.discard().map(|()| true)
    }

    pub(super) async fn honour(&mut self, permit: &Permit) -> Result<(), Error> {
        if permit.spent {
            self.permit_is_live = false;
        } else if self.progress.permit != Some(permit.id) {
            self.set_enabled(false).await?;
            data_dir::set_aside(self.agent.identity.account)?;
            self.remember(|progress| (progress.permit, progress.process) = (Some(permit.id), None))?;
            self.permit_is_live = true;
        }
        let has_log = data_dir::has_log()?;
        self.permit_is_live &= !has_log;
        if self.permit_is_live {
            self.host.data = Data::Unborn;
            return data_dir::grant(permit);
        }
        self.host.data = if has_log { Data::Present } else { Data::Lost };
        data_dir::revoke()
    }
}
