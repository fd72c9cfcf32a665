package hostpod

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	cloudprovider "k8s.io/cloud-provider"
	"sigs.k8s.io/yaml"
)

const maxConfigBytes = 64 << 10

// configFile is what --cloud-config contains.
type configFile struct {
	Config
	// Kubeconfig is the path of the host's. Without it the host is the cluster that the process runs in.
	Kubeconfig string `json:"kubeconfig"`
	// MatchByNameSchemes is for [Provider.WithMatchByNameSchemes].
	MatchByNameSchemes []string `json:"matchByNameSchemes"`
}

// FromCloudConfig is a cloudprovider.Factory. The config is YAML or JSON, with the fields of [Config],
// matchByNameSchemes, and kubeconfig, the path of the host's kubeconfig. Without that, the host is the cluster that the
// process runs in.
func FromCloudConfig(reader io.Reader) (cloudprovider.Interface, error) {
	file, err := readConfig(reader)
	if err != nil {
		return nil, err
	}
	config, err := hostConfig(file.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	// With client-go's 5 requests a second, many dead Nodes would time out waiting for each other.
	config.QPS, config.Burst = 100, 200
	host, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	provider, err := New(file.Config, host)
	if err == nil {
		provider, err = provider.WithMatchByNameSchemes(file.MatchByNameSchemes)
	}
	if err != nil {
		return nil, err
	}
	return provider, nil
}

func hostConfig(path string) (*rest.Config, error) {
	if path == "" {
		return rest.InClusterConfig()
	}
	// The usual loader would fall back to the in-cluster config, and take the guest for the host.
	rules := clientcmd.ClientConfigLoadingRules{ExplicitPath: path}
	loaded, err := rules.Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.NewDefaultClientConfig(*loaded, nil).ClientConfig()
}

func readConfig(reader io.Reader) (file configFile, err error) {
	if reader == nil {
		return file, errors.New("--cloud-config is required")
	}
	data, err := io.ReadAll(io.LimitReader(reader, maxConfigBytes+1))
	if err != nil {
		return file, err
	} else if len(data) > maxConfigBytes {
		return file, fmt.Errorf("the config is larger than %d bytes", maxConfigBytes)
	}
	var fields map[string]json.RawMessage
	if err := yaml.Unmarshal(data, &fields); err != nil {
		return file, fmt.Errorf("it must be YAML with the fields namespace, kubeconfig, matchByName, "+
			"matchByNameSchemes and loadBalancer: %w", err)
	}
	// Letter case does not matter, so two spellings would be ambiguous.
	seen := map[string]bool{}
	for name, value := range fields {
		name = strings.ToLower(name)
		if seen[name] {
			return file, fmt.Errorf("%q is given twice", name)
		}
		seen[name] = true
		if name == "loadbalancer" && string(value) == "null" {
			return file, errors.New("loadBalancer has no value: write {} to turn it on, or remove the line")
		}
	}
	if err := yaml.UnmarshalStrict(data, &file); err != nil {
		return file, err
	}
	file.Namespace, file.Kubeconfig = strings.TrimSpace(file.Namespace), strings.TrimSpace(file.Kubeconfig)
	for i, scheme := range file.MatchByNameSchemes {
		file.MatchByNameSchemes[i] = strings.ToLower(strings.TrimSpace(scheme))
	}
	return file, file.validate().ToAggregate()
}
