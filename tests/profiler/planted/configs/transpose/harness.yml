timing: {flush: fill, flush_mib: 1024, samples: 30}
