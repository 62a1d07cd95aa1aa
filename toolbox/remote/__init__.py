"""The tools of other servers, which FLOWRS_TOOL_SERVERS names."""
