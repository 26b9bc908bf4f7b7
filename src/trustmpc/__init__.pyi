from .errors import TrustMPCError as TrustMPCError
