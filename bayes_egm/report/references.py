"""The works that a methods text may cite, by the words with which it cites them."""

REFERENCES = {
    "Armagan et al., 2013": "Armagan, A., Dunson, D. B., & Lee, J. (2013). Generalized double "
    "Pareto shrinkage. Statistica Sinica, 23(1), 119–143.",
    "Besag, 1974": "Besag, J. (1974). Spatial interaction and the statistical analysis of lattice "
    "systems. Journal of the Royal Statistical Society B, 36(2), 192–236.",
    "Besag, 1975": "Besag, J. (1975). Statistical analysis of non-lattice data. The Statistician, "
    "24(3), 179–195.",
    "Bissiri et al., 2016": "Bissiri, P. G., Holmes, C. C., & Walker, S. G. (2016). A general "
    "framework for updating belief distributions. Journal of the Royal Statistical Society B, "
    "78(5), 1103–1130.",
    "Chen et al., 2018": "Chen, Y., Li, X., Liu, J., & Ying, Z. (2018). Robust measurement via a "
    "fused latent and graphical item response theory model. Psychometrika, 83(3), 538–562.",
    "Chen et al., 2024": "Chen, Y., Bhadra, A., & Chakraborty, A. (2024). Likelihood based "
    "inference in fully and partially observed exponential family graphical models with "
    "intractable normalizing constants. arXiv:2404.17763.",
    "Chen et al., 2025": "Chen, Y., Chakraborty, A., & Bhadra, A. (2025). Exact and approximate "
    "MCMC for doubly-intractable probabilistic graphical models leveraging the underlying "
    "independence model. arXiv:2510.03587.",
    "Geng et al., 2019": "Geng, J., Bhattacharya, A., & Pati, D. (2019). Probabilistic community "
    "detection with unknown number of communities. Journal of the American Statistical "
    "Association, 114(526), 893–905.",
    "Geyer & Thompson, 1992": "Geyer, C. J., & Thompson, E. A. (1992). Constrained Monte Carlo "
    "maximum likelihood for dependent data. Journal of the Royal Statistical Society B, 54(3), "
    "657–699.",
    "Hiraoka et al., 2014": "Hiraoka, K., Hamada, T., & Hori, G. (2014). Estimators for "
    "unnormalized statistical models based on self density ratio. Proceedings of the IEEE "
    "International Conference on Acoustics, Speech and Signal Processing.",
    "Hoffman & Gelman, 2014": "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn sampler: "
    "Adaptively setting path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning "
    "Research, 15, 1593–1623.",
    "Hyvärinen, 2005": "Hyvärinen, A. (2005). Estimation of non-normalized statistical models by "
    "score matching. Journal of Machine Learning Research, 6, 695–709.",
    "Liang, 2010": "Liang, F. (2010). A double Metropolis–Hastings sampler for spatial models with "
    "intractable normalizing constants. Journal of Statistical Computation and Simulation, 80(9), "
    "1007–1022.",
    "Lyne et al., 2015": "Lyne, A.-M., Girolami, M., Atchadé, Y., Strathmann, H., & Simpson, D. "
    "(2015). On Russian roulette estimates for Bayesian inference with doubly-intractable "
    "likelihoods. Statistical Science, 30(4), 443–467.",
    "Miller & Harrison, 2018": "Miller, J. W., & Harrison, M. T. (2018). Mixture models with a "
    "prior on the number of components. Journal of the American Statistical Association, "
    "113(521), 340–356.",
    "Mitchell & Beauchamp, 1988": "Mitchell, T. J., & Beauchamp, J. J. (1988). Bayesian variable "
    "selection in linear regression. Journal of the American Statistical Association, 83(404), "
    "1023–1032.",
    "Murray et al., 2006": "Murray, I., Ghahramani, Z., & MacKay, D. J. C. (2006). MCMC for "
    "doubly-intractable distributions. Proceedings of the 22nd Conference on Uncertainty in "
    "Artificial Intelligence, 359–366.",
    "Newton et al., 2004": "Newton, M. A., Noueiry, A., Sarkar, D., & Ahlquist, P. (2004). "
    "Detecting differential gene expression with a semiparametric hierarchical mixture method. "
    "Biostatistics, 5(2), 155–176.",
    "Nishimura & Suchard, 2023": "Nishimura, A., & Suchard, M. A. (2023). Shrinkage with shrunken "
    "shoulders: Gibbs sampling shrinkage model posteriors with guaranteed convergence rates. "
    "Bayesian Analysis, 18(2), 367–390.",
    "Park & Casella, 2008": "Park, T., & Casella, G. (2008). The Bayesian lasso. Journal of the "
    "American Statistical Association, 103(482), 681–686.",
    "Phan et al., 2019": "Phan, D., Pradhan, N., & Jankowiak, M. (2019). Composable effects for "
    "flexible and accelerated probabilistic programming in NumPyro. arXiv:1912.11554.",
    "Piironen & Vehtari, 2017": "Piironen, J., & Vehtari, A. (2017). Sparsity information and "
    "regularization in the horseshoe and other shrinkage priors. Electronic Journal of "
    "Statistics, 11(2), 5018–5051.",
    "Vehtari et al., 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. "
    "(2021). Rank-normalization, folding, and localization: An improved R-hat for assessing "
    "convergence of MCMC. Bayesian Analysis, 16(2), 667–718.",
    "Wooldridge, 2005": "Wooldridge, J. M. (2005). Simple solutions to the initial conditions "
    "problem in dynamic, nonlinear panel data models with unobserved heterogeneity. Journal of "
    "Applied Econometrics, 20(1), 39–54.",
    "Zanella, 2020": "Zanella, G. (2020). Informed proposals for local MCMC in discrete spaces. "
    "Journal of the American Statistical Association, 115(530), 852–865.",
}


def cited_in(text: str) -> list[str]:
    return [entry for citation, entry in REFERENCES.items() if citation in text]
