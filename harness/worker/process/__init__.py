"""The processes around a job: the fork server, the supervisor and the standby, with their locks."""
