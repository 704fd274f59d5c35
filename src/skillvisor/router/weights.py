"""What benchmarks/search_train.py printed."""

from skillvisor.router.model import Evidence, Model, Relevance

LEXICAL = Model(
    relevance=Relevance(words=6.6, phrases=4.24, name=3.29, meaning=0.0),
    evidence=Evidence(
        constant=-10.82,
        words=0.69,
        phrases=0.73,
        name=1.37,
        meaning=0.0,
        coverage=1.54,
        summary_share=4.75,
        summary_mass=1.31,
        known=1.14,
        lead=0.77,
        lead_over_rival=0.45,
        size=1.36,
        length=0.82,
        share_by_size=-1.64,
        remainder=-0.36,
    ),
    confident_from=0.78,
)
SEMANTIC = LEXICAL._replace(relevance=Relevance(5, 3, 3, 8))
