// A program that prints `profiler_common::runtimes::perl::Layout`, or with VARIABLES its
// `Variables`, for the Perl whose headers it is built with. It also checks the constants that the
// walk takes to be the same in every version.

#include <config.h>

// conda-forge's 5.32 was configured for a C library that had this header.
#undef I_XLOCALE

// A build without threads has the same headers, but for these.
#ifdef WITHOUT_THREADS
#undef USE_ITHREADS
#undef USE_REENTRANT_API
#undef USE_THREADS
#undef MULTIPLICITY
#endif

#include <EXTERN.h>
#include <perl.h>
#include <stddef.h>
#include <stdio.h>

#define FIELD(name, value) fprintf(stdout, #name ": %ld\n", (long)(value))
#define VARIABLE(name) FIELD(name, offsetof(PerlInterpreter, I##name))
#define CONTEXT(member) offsetof(PERL_CONTEXT, member)
#define SAME(condition) _Static_assert(condition, #condition)

SAME(CXTYPEMASK == 0xf && CXt_NULL == 0 && CXt_BLOCK == 2 && CXt_SUB == 9 && CXt_EVAL == 11);
SAME(CXp_MULTICALL == 0x10 && CXp_TRYBLOCK == 0x40 && CONTEXT(blk_u16) == 2);
SAME(CONTEXT(blk_eval.retop) == CONTEXT(blk_sub.retop) && sizeof(PERL_CONTEXT) < 128);
SAME(SVt_PVGV == 9 && SVt_PVAV == 11 && SVt_PVHV == 12 && SVt_PVCV == 13 && SVTYPEMASK == 0xff);
SAME(offsetof(SV, sv_flags) == 12 && offsetof(SV, sv_u) == 16 && SVf_ROK == 0x800);
SAME(SVf_OOK == 0x2000000 && offsetof(XPVHV, xhv_max) == 24 && offsetof(HEK, hek_key) == 8);
SAME(CVf_ISXSUB == 0x8 && CVf_ANON == 0x80 && CVf_NAMED == 0x8000);
SAME(offsetof(OP, op_targ) == 24 && offsetof(LISTOP, op_first) == 40);
SAME(offsetof(LISTOP, op_last) == 48 && offsetof(METHOP, op_u) == 40);
SAME(offsetof(PERL_SI, si_stack) == 0 && offsetof(struct xpvhv_aux, xhv_name_u) == 0);

int main(void) {
    fprintf(stdout, "%d, %d\n", PERL_REVISION, PERL_VERSION);
#ifdef VARIABLES
    VARIABLE(stack_sp);
    VARIABLE(op);
    VARIABLE(curpad);
    VARIABLE(savestack);
    VARIABLE(curcop);
    VARIABLE(curstackinfo);
    VARIABLE(top_env);
#else
#ifdef USE_ITHREADS
    FIELD(is_threaded, 1);
    FIELD(statement_file, offsetof(COP, cop_file));
#else
    FIELD(is_threaded, 0);
    FIELD(statement_file, offsetof(COP, cop_filegv));
#endif
    FIELD(statement_line, offsetof(COP, cop_line));
    FIELD(info_contexts, offsetof(PERL_SI, si_cxstack));
    FIELD(info_previous, offsetof(PERL_SI, si_prev));
    FIELD(info_index, offsetof(PERL_SI, si_cxix));
    FIELD(context_bytes, sizeof(PERL_CONTEXT));
    FIELD(context_saves, CONTEXT(blk_oldsaveix));
    FIELD(context_statement, CONTEXT(blk_oldcop));
    FIELD(context_return, CONTEXT(blk_sub.retop));
    FIELD(context_sub, CONTEXT(blk_sub.cv));
    FIELD(context_pad, CONTEXT(blk_sub.prevcomppad));
    FIELD(sub_package, offsetof(XPVCV, xcv_stash));
    FIELD(sub_start, offsetof(XPVCV, xcv_start_u));
    FIELD(sub_glob, offsetof(XPVCV, xcv_gv_u));
    FIELD(sub_file, offsetof(XPVCV, xcv_file));
    FIELD(sub_sequence, offsetof(XPVCV, xcv_outside_seq));
    FIELD(sub_flags, offsetof(XPVCV, xcv_flags));
    FIELD(sub_depth, offsetof(XPVCV, xcv_depth));
    FIELD(glob_name, offsetof(XPVGV, xiv_u.xivu_namehek));
    FIELD(glob_package, offsetof(XPVGV, xnv_u.xgv_stash));
    FIELD(glob_sub, offsetof(GP, gp_cv));
#if PERL_VERSION >= 36
    FIELD(package_names, offsetof(struct xpvhv_with_aux, xhv_aux));
#else
    FIELD(package_names, 0);
#endif
    FIELD(names_count, offsetof(struct xpvhv_aux, xhv_name_count));
    FIELD(op_call, OP_ENTERSUB);
    FIELD(op_eval, OP_ENTEREVAL);
    FIELD(op_glob, OP_GV);
    FIELD(op_lexical, OP_PADSV);
    FIELD(op_method, OP_METHOD_NAMED);
    FIELD(op_statement, OP_NEXTSTATE);
    FIELD(saved_op, SAVEt_OP);
    FIELD(padding, 0);
#endif
    return 0;
}
