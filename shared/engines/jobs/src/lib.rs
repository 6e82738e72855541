//! Steps the engines that run as CodeBuild jobs.
