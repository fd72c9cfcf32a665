package status

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/term"
	"k8s.io/client-go/rest"
)

// pluginGrace is how long a cancelled request gets to return. Only a credential plugin can delay it for that long.
const pluginGrace = time.Second

// credentialPlugin keeps a kubeconfig's exec plugin from hanging a script. client-go runs the plugin inside a request,
// ignores the request's context meanwhile, and offers no way to stop it.
type credentialPlugin struct {
	command   string
	transport http.RoundTripper
	// err is set once the plugin is stuck. Every later request would wait behind it.
	err error
	// stderr is the pipe that the plugin writes to, if it has one. copied is closed when the pipe has been emptied.
	stderr *os.File
	copied chan struct{}
}

func (p *credentialPlugin) httpClientFor(config *rest.Config) (client *http.Client, err error) {
	if config.ExecProvider == nil {
		return rest.HTTPClientFor(config)
	}
	// A stuck plugin outlives this process, and a script that captures our stderr would wait for the plugin to close
	// it. So the plugin gets a pipe of its own, except on a terminal, where it may need to prompt.
	if stderr := os.Stderr; !term.IsTerminal(int(stderr.Fd())) {
		var pipe *os.File
		pipe, p.stderr, err = os.Pipe()
		if err != nil {
			return nil, err
		}
		p.copied = make(chan struct{})
		go func() {
			defer close(p.copied)
			_, _ = io.Copy(stderr, pipe) // There is nowhere to report a broken stderr.
		}()
		os.Stderr = p.stderr // client-go reads this variable once, as it makes the client.
		defer func() { os.Stderr = stderr }()
	}
	client, err = rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	p.command, p.transport = config.ExecProvider.Command, client.Transport
	return &http.Client{Transport: p, Timeout: client.Timeout}, nil
}

// RoundTrip gives up on a request that is still running after its context has ended.
func (p *credentialPlugin) RoundTrip(request *http.Request) (*http.Response, error) {
	var response *http.Response
	done := make(chan error, 1)
	go func() {
		var err error
		response, err = p.transport.RoundTrip(request) //nolint:bodyclose // The caller closes it.
		done <- err
	}()
	select {
	case err := <-done:
		return response, err
	case <-request.Context().Done():
	}
	select {
	case err := <-done:
		return response, err
	case <-time.After(pluginGrace):
		p.err = fmt.Errorf("the kubeconfig's credential plugin %q did not finish in time; "+
			"run kubectl get nodes to log in, or to see what it waits for", p.command)
		return nil, p.err
	}
}

// flushStderr passes on the last of the plugin's output, which says why it failed.
func (p *credentialPlugin) flushStderr() {
	if p.stderr != nil && p.stderr.Close() == nil {
		select {
		case <-p.copied:
		case <-time.After(100 * time.Millisecond): // The plugin, or a child of it, still has the pipe open.
		}
	}
}
