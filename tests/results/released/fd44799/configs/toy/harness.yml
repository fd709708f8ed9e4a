timing: {flush_mib: 1, samples: 9}
