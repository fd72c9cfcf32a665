package controlplane

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/process"
)

// Operator is the operator's binary, running with the rights that the install grants.
type Operator struct {
	*process.Process
	// URL is where it serves health and metrics.
	URL string
}

// StartOperator runs the binary. The install must have been applied.
func (c *ControlPlane) StartOperator(ctx context.Context, planeguard, image string) (*Operator, error) {
	return c.StartAs(ctx, "planeguard", planeguard, "operator", "--image", image)
}

// StartAs runs any controllercmd program with the rights of a service account in the operator's namespace.
func (c *ControlPlane) StartAs(ctx context.Context, account, program string, args ...string) (*Operator, error) {
	kubeconfig, err := c.KubeconfigFor(ctx, cluster.OperatorNamespace, account)
	if err != nil {
		return nil, err
	}
	addresses, err := process.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	p, err := c.run(program, append(args, "--kubeconfig", kubeconfig, "--namespace", cluster.OperatorNamespace, "--listen", addresses[0])...)
	return &Operator{Process: p, URL: "https://" + addresses[0]}, err
}

// AgentStarter returns a function that runs the binary as a member agent, with a service account's rights.
func (c *ControlPlane) AgentStarter(planeguard string) func(context.Context, string, string, ...string) (*process.Process, error) {
	return func(ctx context.Context, namespace, account string, args ...string) (*process.Process, error) {
		kubeconfig, err := c.KubeconfigFor(ctx, namespace, account)
		if err != nil {
			return nil, err
		}
		return c.run(planeguard, append(args, "--kubeconfig", kubeconfig)...)
	}
}

// Get fetches a path from the operator's server, with a bearer token unless that is empty.
func (o *Operator) Get(ctx context.Context, path, token string) (code int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, o.URL+path, nil)
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Close = true
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}} //nolint:gosec // Self-signed.
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// StartCloudControllerManager runs that binary with the rights that its install grants, which must have been applied.
func (c *ControlPlane) StartCloudControllerManager(ctx context.Context, program string, args ...string) (*Operator, error) {
	kubeconfig, err := c.KubeconfigFor(ctx, "kube-system", "planeguard-cloud-controller-manager")
	if err != nil {
		return nil, err
	}
	addresses, err := process.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(addresses[0])
	p, err := c.run(program, append(args, "--kubeconfig", kubeconfig, "--authentication-kubeconfig", kubeconfig, "--authorization-kubeconfig", kubeconfig,
		"--bind-address", host, "--secure-port", port)...)
	return &Operator{Process: p, URL: "https://" + addresses[0]}, err
}
