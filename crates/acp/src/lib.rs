//! Serves consort to editors and programs over the Agent Client Protocol.
