// Package harness gives tests and benchmarks real Redis servers, and ways to hurt them and their clients.
//
// Servers are local processes, or containers of the image named by the environment variable FAIRSHARD_TEST_IMAGE.
// Either way they listen on loopback only. Tests call [New]; programs call [Start]. It needs Unix.
package harness
