package connection

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/term"
)

// credentialPlugin keeps a kubeconfig's exec plugin from hanging a script. client-go runs the plugin inside a request,
// ignores the request's context meanwhile, and offers no way to stop it.
type credentialPlugin struct {
	command   string
	transport http.RoundTripper
	// err is set once the plugin is stuck. Every later request would wait behind it.
	err error
}

// RoundTrip gives up on a request that is still running after its context has ended.
func (p *credentialPlugin) RoundTrip(request *http.Request) (*http.Response, error) {
	var response *http.Response
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		response, err = p.transport.RoundTrip(request) //nolint:bodyclose // The caller closes it.
	}()
	select {
	case <-done:
	case <-request.Context().Done():
	}
	select {
	case <-done:
		return response, err
	case <-time.After(pluginGrace):
		p.err = fmt.Errorf("the kubeconfig's credential plugin %q did not finish in time; "+
			"run kubectl get nodes to log in, or to see what it waits for", p.command)
		return nil, p.err
	}
}

// RelayStderr puts a pipe in the place of os.Stderr, which client-go gives to a credential plugin. A stuck plugin
// outlives this process, and a script that captures our stderr would wait for the plugin to close it. A terminal is
// left alone, since the plugin may need to prompt.
func RelayStderr() (restore func()) {
	stderr := os.Stderr
	if term.IsTerminal(int(stderr.Fd())) {
		return func() {}
	}
	reader, writer, err := os.Pipe()
	if err != nil { // With no file descriptor to spare, the connection will fail too, and say so.
		return func() {}
	}
	os.Stderr = writer
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(stderr, reader) // There is nowhere to report a broken stderr.
	}()
	return func() {
		os.Stderr = stderr
		_ = writer.Close()
		select {
		case <-copied: // The last of the plugin's output says why it failed.
		case <-time.After(100 * time.Millisecond): // The plugin, or a child of it, still has the pipe open.
		}
	}
}
