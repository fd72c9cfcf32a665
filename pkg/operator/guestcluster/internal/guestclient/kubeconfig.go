package guestclient

import (
	"errors"
	"fmt"
	"net/url"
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
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d; keep only one context", len(data), maxKubeconfig)
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig in YAML or JSON; try it with kubectl config view")
	}
	if refused := message.List(refusedFields(file)); refused != "" {
		return nil, fmt.Errorf("only inline credentials and a direct connection are allowed, so remove %s", refused)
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
	var config rest.Config
	if err := copyCluster(cluster, &config); err != nil {
		return nil, fmt.Errorf("clusters[%s].cluster.%w", context.Cluster, err)
	}
	if err := copyUser(user, &config); err != nil {
		return nil, fmt.Errorf("users[%s].user %w", context.AuthInfo, err)
	}
	return &config, nil
}

func copyCluster(cluster *clientcmdapi.Cluster, config *rest.Config) error {
	u, err := url.Parse(strings.TrimSpace(cluster.Server))
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" {
		return errors.New("server must be an https URL, with no user and no query")
	}
	config.Host = u.String()
	config.ServerName = cluster.TLSServerName
	config.CAData = cluster.CertificateAuthorityData
	config.Insecure = cluster.InsecureSkipTLSVerify
	if _, err := rest.TLSConfigFor(config); err != nil {
		return errors.New("certificate-authority-data must be in PEM, and excludes insecure-skip-tls-verify")
	}
	return nil
}

func copyUser(user *clientcmdapi.AuthInfo, config *rest.Config) error {
	config.BearerToken = strings.TrimSpace(user.Token)
	config.CertData, config.KeyData = user.ClientCertificateData, user.ClientKeyData
	config.Impersonate = rest.ImpersonationConfig{
		UserName: user.Impersonate, UID: user.ImpersonateUID,
		Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra,
	}
	switch _, err := rest.TLSConfigFor(config); {
	case err != nil || (len(config.CertData) == 0) != (len(config.KeyData) == 0):
		return errors.New("client-certificate-data and client-key-data must be a pair in PEM")
	case config.BearerToken == "" && len(config.CertData) == 0:
		return errors.New("needs a token, or client-certificate-data and client-key-data")
	case strings.ContainsAny(config.BearerToken, "\r\n"):
		return errors.New("token must be on one line")
	}
	return nil
}

// refusedFields looks at every entry, in use or not.
func refusedFields(file *clientcmdapi.Config) (refused []string) {
	add := func(prefix string, isSet map[string]bool) {
		for field, set := range isSet {
			if set {
				refused = append(refused, prefix+field)
			}
		}
	}
	for name, cluster := range file.Clusters {
		add("clusters["+name+"].cluster.", map[string]bool{
			"certificate-authority": cluster.CertificateAuthority != "", "proxy-url": cluster.ProxyURL != "",
		})
	}
	for name, user := range file.AuthInfos {
		add("users["+name+"].user.", map[string]bool{
			"exec": user.Exec != nil, "auth-provider": user.AuthProvider != nil, "tokenFile": user.TokenFile != "",
			"client-certificate": user.ClientCertificate != "", "client-key": user.ClientKey != "",
		})
	}
	return refused
}
