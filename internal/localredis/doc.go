// Package localredis runs throwaway Redis or Valkey servers on loopback, for the demo and the tests.
//
// Each server has its own temporary directory and ports, and keeps both until it is closed, so it can be killed
// and started again while other programs start servers of their own. On Unix, servers and their files go when
// this process dies, however it dies. Clusters need Redis 7.0 or later.
package localredis
