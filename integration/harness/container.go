package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"sync"
	"syscall"

	spec "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	tcexec "github.com/testcontainers/testcontainers-go/exec"

	"github.com/fairshard/fairshard/internal/localredis"
)

// ImageVariable is the environment variable that names an image to run servers in. The image's entry point takes
// the server's arguments, and redis-cli is on its PATH.
const ImageVariable = "FAIRSHARD_TEST_IMAGE"

var docker = sync.OnceValues(func() (*testcontainers.DockerClient, error) {
	// The reaper's image would have to be pulled. Each container is removed by its owner instead.
	if err := os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true"); err != nil {
		return nil, err
	}
	return testcontainers.NewDockerClientWithOpts(context.Background())
})

// container is a server on the host's network, with its files on the host at the same path.
type container struct {
	testcontainers.Container

	docker *testcontainers.DockerClient
	done   chan struct{}
	remove func() error
}

func inContainer(image, dir string, env []string) localredis.Launcher {
	return func(ctx context.Context, args []string) (localredis.Process, error) {
		api, err := docker()
		if err != nil {
			return nil, err
		}
		name := "fairshard-test-" + rand.Text()[:12]
		release, err := localredis.IfOrphaned("docker", "rm", "--force", name)
		if err != nil {
			return nil, err
		}
		started, err := testcontainers.Run(ctx, image,
			testcontainers.WithName(name),
			testcontainers.WithLogger(log.New(io.Discard, "", 0)),
			testcontainers.WithCmd(args...),
			testcontainers.WithConfigModifier(func(config *spec.Config) {
				config.User = fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())
				config.Env = append(config.Env, env...)
			}),
			testcontainers.WithHostConfigModifier(func(host *spec.HostConfig) {
				host.NetworkMode = "host"
				host.Binds = []string{dir + ":" + dir}
			}))
		remove := sync.OnceValue(func() error {
			defer release()
			return testcontainers.TerminateContainer(started, testcontainers.StopTimeout(0))
		})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("run %s: %w", image, err), remove())
		}
		c := &container{Container: started, docker: api, done: make(chan struct{}), remove: remove}
		go c.watch()
		return c, nil
	}
}

func (c *container) watch() {
	defer close(c.done)
	wait := c.docker.ContainerWait(context.Background(), c.GetContainerID(), client.ContainerWaitOptions{})
	select {
	case <-wait.Result:
	case <-wait.Error: //nolint:errcheck // the container was removed, so it has ended too
	}
}

func (c *container) Done() <-chan struct{} { return c.done }

func (c *container) Signal(sig os.Signal) error {
	_, err := c.docker.ContainerKill(context.Background(), c.GetContainerID(),
		client.ContainerKillOptions{Signal: strconv.Itoa(int(sig.(syscall.Signal)))})
	return err
}

func (c *container) Kill() error {
	// Stopping alone would send SIGTERM first. This fails only if the server is gone already.
	_ = c.Signal(syscall.SIGKILL)
	return c.remove()
}

func (c *container) runCLI(ctx context.Context, args []string) ([]byte, error) {
	code, output, err := c.Exec(ctx, append([]string{"redis-cli"}, args...), tcexec.Multiplexed())
	if err != nil {
		return nil, err
	}
	out, err := io.ReadAll(output)
	if code != 0 {
		err = fmt.Errorf("exit status %d", code)
	}
	return out, err
}
