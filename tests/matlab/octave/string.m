classdef string
    % STRING Just enough of MATLAB's class, which Octave lacks, to pass one to the gateway and get one.

    properties (Access = private)
        Texts
        IsMissing
    end

    methods

        function s = string(texts)
            % cellstr is expected to give '' for a missing string, so that is how one is kept.
            if ~iscell(texts)
                texts = cellstr(texts);
            end
            s.IsMissing = cellfun('isclass', texts, 'missing');
            texts(s.IsMissing) = {''};
            s.Texts = texts;
        end

        function answer = ismissing(s)
            answer = s.IsMissing;
        end

        function texts = cellstr(s)
            texts = s.Texts;
        end

    end
end
