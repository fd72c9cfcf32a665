// Package guestclient connects to a guest cluster, whose kubeconfig and answers are a tenant's and not to be trusted.
package guestclient

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/planeguard/planeguard/internal/controller/message"
)

const maxKubeconfig = 256 << 10

// Parse checks a kubeconfig and copies the few fields that are safe to use. client-go's own conversion opens
// the files that a kubeconfig names. An error names fields and entries, and quotes no value.
func Parse(data []byte) (*rest.Config, error) {
	if len(data) > maxKubeconfig {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(data), maxKubeconfig)
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig in YAML or JSON; try it with kubectl config view")
	}
	if refused := refusedFields(file); len(refused) > 0 {
		return nil, fmt.Errorf("only inline credentials and a direct connection are allowed, so remove %s", message.List(refused))
	}
	context := file.Contexts[file.CurrentContext]
	if context == nil {
		return nil, errors.New("current-context names none of its contexts")
	}
	cluster, user := file.Clusters[context.Cluster], file.AuthInfos[context.AuthInfo]
	if cluster == nil {
		return nil, fmt.Errorf("contexts[%s].context.cluster names none of its clusters", file.CurrentContext)
	} else if user == nil {
		return nil, fmt.Errorf("contexts[%s].context.user names none of its users", file.CurrentContext)
	}
	server, err := url.Parse(strings.TrimSpace(cluster.Server))
	if err != nil || server.Scheme != "https" || server.Hostname() == "" || server.User != nil || server.RawQuery != "" {
		return nil, fmt.Errorf("clusters[%s].cluster.server must be an https URL, with no user and no query", context.Cluster)
	}
	config := &rest.Config{
		Host:        server.String(),
		BearerToken: strings.TrimSpace(user.Token),
		Impersonate: rest.ImpersonationConfig{UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra},
		TLSClientConfig: rest.TLSClientConfig{
			Insecure: cluster.InsecureSkipTLSVerify, ServerName: cluster.TLSServerName,
			CAData: cluster.CertificateAuthorityData, CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
	}
	if _, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{Insecure: config.Insecure, CAData: config.CAData}}); err != nil {
		return nil, fmt.Errorf("clusters[%s].cluster.certificate-authority-data must be certificates in PEM, and excludes insecure-skip-tls-verify", context.Cluster)
	}
	if _, err := rest.TLSConfigFor(config); err != nil || (len(config.CertData) == 0) != (len(config.KeyData) == 0) {
		return nil, fmt.Errorf("users[%s].user.client-certificate-data and client-key-data must be a pair in PEM", context.AuthInfo)
	}
	if config.BearerToken == "" && len(config.CertData) == 0 {
		return nil, fmt.Errorf("users[%s].user needs a token, or client-certificate-data and client-key-data", context.AuthInfo)
	}
	return config, nil
}

// refusedFields looks at every entry, in use or not.
func refusedFields(file *clientcmdapi.Config) (refused []string) {
	add := func(prefix string, isSet map[string]bool) {
		for _, field := range slices.Sorted(maps.Keys(isSet)) {
			if isSet[field] {
				refused = append(refused, prefix+field)
			}
		}
	}
	for name, cluster := range file.Clusters {
		add("clusters["+name+"].cluster.", map[string]bool{"certificate-authority": cluster.CertificateAuthority != "", "proxy-url": cluster.ProxyURL != ""})
	}
	for name, user := range file.AuthInfos {
		add("users["+name+"].user.", map[string]bool{
			"exec": user.Exec != nil, "auth-provider": user.AuthProvider != nil, "tokenFile": user.TokenFile != "",
			"client-certificate": user.ClientCertificate != "", "client-key": user.ClientKey != "",
		})
	}
	return refused
}
